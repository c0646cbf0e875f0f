accelerator_tests()
