// For testing endpoints: an env that is stepped by hand on a fake clock, and a probe that expects messages.
#pragma once

#include <askbus/askbus.hpp>
#include <askbus/testkit/captured_log.hpp>
#include <askbus/testkit/probe.hpp>
#include <askbus/testkit/test_cluster.hpp>
#include <askbus/testkit/test_env.hpp>
#include <askbus/testkit/unexpected.hpp>
