// docs/testing.md needs nothing around it: its blocks are tests.
// clang-format off
#include "testing/an-example.inc"
#include "testing/errors-and-the-log.inc"
#include "testing/testcluster.inc"
#include "testing/with-real-envs.inc"
