# How this project's own targets are declared.
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(BUILD_SHARED_LIBS)
  set(CMAKE_CXX_VISIBILITY_PRESET default) # The layers call each other, whatever an enclosing project hides.
  if(NOT DEFINED CMAKE_INSTALL_RPATH)
    # So that programs and libraries find each other wherever the prefix is moved.
    file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set(CMAKE_INSTALL_RPATH $ORIGIN $ORIGIN/${bin_to_lib})
  endif()
endif()

# Designated initializers leave members out on purpose, to take their defaults.
add_compile_options(-Wall -Wextra -Wpedantic -Wno-missing-field-initializers -fno-semantic-interposition)
# clang 19 blames the caller of std::stable_sort for what libstdc++ 12 does inside it. g++ still warns of our own uses.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)

# g++ clears a small struct with `rep stos`, whose start-up took a twentieth of the time of a send.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign)
endif()

# askbus_library(NAME SOURCE...) makes askbus_NAME, which is installed as askbus::NAME.
function(askbus_library name)
  add_library(askbus_${name} ${ARGN})
  add_library(askbus::${name} ALIAS askbus_${name})
  set_target_properties(askbus_${name} PROPERTIES EXPORT_NAME ${name} SOVERSION ${PROJECT_VERSION})
  target_compile_features(askbus_${name} PUBLIC cxx_std_20)
  target_include_directories(askbus_${name} PRIVATE ${PROJECT_SOURCE_DIR}/common/src)
  if(ASKBUS_INSTALL)
    install(TARGETS askbus_${name} EXPORT askbus)
  else()
    set_target_properties(askbus_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

# Makes that folder the public headers of askbus_NAME.
function(askbus_public_headers name folder)
  target_include_directories(askbus_${name} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/${folder}>
                                                   $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  if(ASKBUS_INSTALL)
    install(DIRECTORY ${folder}/ TYPE INCLUDE)
  endif()
endfunction()
