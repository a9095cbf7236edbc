# Endpoints, inboxes and futures. No sockets.
askbus_library(runtime
  # Those that every message goes through come first, to be compiled as one file.
  src/runtime/cell.cpp
  src/runtime/hold.cpp
  src/runtime/inbox.cpp
  src/runtime/pending.cpp
  src/runtime/pending_consumer.cpp
  src/runtime/recipient.cpp
  src/runtime/recycler.cpp
  src/runtime/target.cpp
  src/runtime/thread_pool.cpp
  src/runtime/threaded_engine.cpp
  src/runtime/timer_queue.cpp
  src/runtime/turn.cpp

  src/runtime/activity.cpp
  src/runtime/backpressure.cpp
  src/runtime/baton.cpp
  src/runtime/calls.cpp
  src/runtime/children.cpp
  src/runtime/codec.cpp
  src/runtime/dead_letters.cpp
  src/runtime/deferred_reply.cpp
  src/runtime/dispatcher.cpp
  src/runtime/drain.cpp
  src/runtime/endpoint_timer.cpp
  src/runtime/failure.cpp
  src/runtime/family.cpp
  src/runtime/flushes.cpp
  src/runtime/groups/backlog.cpp
  src/runtime/groups/follower.cpp
  src/runtime/groups/groups.cpp
  src/runtime/groups/memberships.cpp
  src/runtime/groups/outlet.cpp
  src/runtime/groups/post.cpp
  src/runtime/groups/publisher.cpp
  src/runtime/groups/roster.cpp
  src/runtime/groups/service.cpp
  src/runtime/groups/service_call.cpp
  src/runtime/groups/service_recipient.cpp
  src/runtime/groups/subscriber.cpp
  src/runtime/groups/subscriptions.cpp
  src/runtime/groups/survey.cpp
  src/runtime/groups/topic.cpp
  src/runtime/groups/waiting_room.cpp
  src/runtime/inspector.cpp
  src/runtime/lifecycle.cpp
  src/runtime/lookup.cpp
  src/runtime/network_events.cpp
  src/runtime/rpc_endpoint.cpp
  src/runtime/rpc_endpoint_ref.cpp
  src/runtime/runtime.cpp
  src/runtime/selection.cpp
  src/runtime/serial_thread.cpp
  src/runtime/shutdown.cpp
  src/runtime/supervisor.cpp
  src/runtime/wait_trace.cpp
  src/runtime/watches.cpp)
askbus_public_headers(runtime)
target_link_libraries(askbus_runtime PUBLIC askbus::common)

# Outboxes, sessions and the poll loop.
askbus_library(remote
  src/remote/intake.cpp
  src/remote/line.cpp
  src/remote/outbox.cpp
  src/remote/peer.cpp
  src/remote/remote_recipient.cpp
  src/remote/return_path.cpp

  src/remote/announcer.cpp
  src/remote/conversation.cpp
  src/remote/dialer.cpp
  src/remote/exchange.cpp
  src/remote/finder.cpp
  src/remote/links.cpp
  src/remote/peers.cpp
  src/remote/poll_loop.cpp
  src/remote/publication_intake.cpp
  src/remote/publisher_log.cpp
  src/remote/session.cpp
  src/remote/throttle.cpp)
target_link_libraries(askbus_remote PUBLIC askbus::runtime PRIVATE askbus::net)

add_subdirectory(src/files)

# What users link: RpcEnv, which joins them.
askbus_library(askbus src/rpc_env.cpp)
set_target_properties(askbus_askbus PROPERTIES OUTPUT_NAME askbus)
target_link_libraries(askbus_askbus PUBLIC askbus::runtime askbus::files PRIVATE askbus::remote)

foreach(layer runtime remote askbus)
  target_include_directories(askbus_${layer} PRIVATE src)
endforeach()

# Each of these files would spend most of its time parsing the same headers.
set_target_properties(askbus_runtime askbus_remote PROPERTIES UNITY_BUILD ${ASKBUS_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 12)

# In files that large g++ soon reaches its limits for inlining, which costs a local ask a tenth of its speed.
foreach(layer runtime remote)
  target_compile_options(askbus_${layer} PRIVATE
    $<$<CXX_COMPILER_ID:GNU>:--param=inline-unit-growth=200 --param=max-inline-insns-auto=100>)
endforeach()

add_subdirectory(testkit)
if(ASKBUS_BUILD_PROGRAMS)
  add_subdirectory(cli)
endif()
if(ASKBUS_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
