// The whole client library.
#pragma once

#include <askbus/rpc_env.hpp>
#include <askbus/when_all.hpp>
