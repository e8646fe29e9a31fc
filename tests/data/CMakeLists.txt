shoal_test(data shoal_data ZLIB::ZLIB)
