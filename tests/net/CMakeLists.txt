shoal_test(net shoal_net PkgConfig::zmq)
