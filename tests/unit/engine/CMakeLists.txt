ringrun_add_unit_test(engine
  SOURCES endings_test.cpp engine_test.cpp random_operation.cpp
  LIBRARIES ringrun_api ringrun_gpu ringrun_test_job)
