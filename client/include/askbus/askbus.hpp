// The whole client library, but for asio.hpp and protobuf.hpp, which need those libraries.
#pragma once

#include <askbus/array.hpp>
#include <askbus/interceptor.hpp>
#include <askbus/promise.hpp>
#include <askbus/rpc_env.hpp>
#include <askbus/stream.hpp>
#include <askbus/when_all.hpp>
