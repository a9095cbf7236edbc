# `askbus web`. The page is driven in Chromium, beside envs in Python, which a sanitizer would add nothing to.
set(names server)
if(NOT sanitized)
  list(APPEND names page)
endif()
foreach(name IN LISTS names)
  add_test(NAME Web.${name} COMMAND ${Python_EXECUTABLE} -B -m pytest --quiet ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(Web.${name} PROPERTIES TIMEOUT 900
                       ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;ASKBUS_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
endforeach()
