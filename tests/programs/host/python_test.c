// The Python package, whose tests are in tests/python.
#include "tests/support/sandbox.h"
#include "tests/support/sanitizer.h"

#include <stdlib.h>

TestSuite(python, IN_SANDBOX);

// The first of these that has NumPy and pandas.
static const char *python(void) {
  const char *found =
      must_run("for python in python3 /usr/bin/python3; do\n"
               "  $python -c 'import sys, numpy, importlib.util as util\n"
               "util.find_spec(\"pandas\").name; print(sys.executable, end=\"\")' && break\n"
               "done; true");
  if (!*found) need_tool("python3-pandas");
  return formatted("PYTHONPATH='" SOURCE_FOLDER "/python:" SOURCE_FOLDER
                   "/tests/python' %s '%s' -B",
                   SANITIZER_PRELOAD, found);
}

Test(python, data) {
  must_run("%s -m unittest test_data", python());
}

Test(python, runs) {
  must_run("%s -m unittest test_runs", python());
}

Test(python, process) {
  must_run("%s -m unittest test_process", python());
}

Test(python, the_example_learns_the_drag) {
  const char *said = must_run("%s $MODELS/embedding/example.py", python());
  cr_assert_float_eq(strtod(said, NULL), 0.5 * 0.8 * 0.8 / 2, 0.02, "%s", said);
  cr_assert(path_exists("drag.safetensors"));
}
