# The file server and its clients: endpoints under /system, and the disk beneath them.
askbus_library(files
  catalog.cpp
  client.cpp
  disk.cpp
  file_reader.cpp
  file_uri.cpp
  file_writer.cpp
  order.cpp
  quota.cpp
  server.cpp
  service.cpp
  transfer.cpp)
target_include_directories(askbus_files PRIVATE ..)
target_link_libraries(askbus_files PUBLIC askbus::runtime PRIVATE PkgConfig::askbus_sodium)
set_target_properties(askbus_files PROPERTIES UNITY_BUILD ${ASKBUS_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
