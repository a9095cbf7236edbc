# The library is built in rooms: see docs/architecture.md.
askbus_library(askbus)
set_target_properties(askbus_askbus PROPERTIES OUTPUT_NAME askbus)
askbus_public_headers(askbus ../include)
target_link_libraries(askbus_askbus PUBLIC askbus::common PRIVATE askbus::net PkgConfig::askbus_sodium)

# askbus_room(NAME ROOM...) makes the target askbus_NAME from the folder NAME. It can include only its own headers and
# those of the rooms that it names, since it sees the others through no include path.
function(askbus_room name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  set(view ${CMAKE_CURRENT_BINARY_DIR}/views/${name})
  file(REMOVE_RECURSE ${view})
  file(MAKE_DIRECTORY ${view})
  foreach(room ${name} ${ARGN})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${room} ${view}/${room} SYMBOLIC)
  endforeach()

  add_library(askbus_${name} OBJECT EXCLUDE_FROM_ALL ${sources})
  target_sources(askbus_askbus PRIVATE $<TARGET_OBJECTS:askbus_${name}>)
  target_include_directories(askbus_${name} PRIVATE ${view} ../include ${PROJECT_SOURCE_DIR}/common/src)
  target_link_libraries(askbus_${name} PRIVATE askbus::common)

  # As one file, so that its headers are parsed once and its speed does not depend on which files are neighbours.
  set_target_properties(askbus_${name} PROPERTIES UNITY_BUILD ${ASKBUS_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

askbus_room(exec)
askbus_room(ask exec)
askbus_room(actor exec ask)
askbus_room(system exec ask actor)
askbus_room(groups exec ask actor system)
askbus_room(remote exec ask)
askbus_room(files exec ask)
askbus_room(api exec ask actor system groups remote files)

target_link_libraries(askbus_remote PRIVATE askbus::net)
target_link_libraries(askbus_files PRIVATE PkgConfig::askbus_sodium)

# In files that large g++ soon reaches its limits for inlining, which costs a local ask a tenth of its speed.
foreach(room exec ask actor groups remote)
  target_compile_options(askbus_${room} PRIVATE
    $<$<CXX_COMPILER_ID:GNU>:--param=inline-unit-growth=200 --param=max-inline-insns-auto=200>)
endforeach()
