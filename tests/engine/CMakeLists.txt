shoal_test(engine)
