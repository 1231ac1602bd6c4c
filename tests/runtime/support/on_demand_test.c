// Libraries that the build did not see, as wheels hold them.
#include "runtime/support/on_demand.h"
#include "tests/support/sandbox.h"

#include <stdlib.h>

#define LIBS "odd{env/lib/python3.12/site-packages/quiz.libs"

// Release 7 of libquiz needs a neighbour, which needs another, and none has an RPATH. Release 8
// comes first in the search, but lacks the function.
static void install_wheel(void) {
  need_tool("cc");
  write_text(LIBS "/c.c", "int c(void) { return 40; }");
  write_text(LIBS "/b.c", "int c(void); int b(void) { return c() + 1; }");
  write_text(LIBS "/quiz.c", "int b(void); int answer1(void) { return b() + 1; }");
  must_run("cd '" LIBS "' && share() { cc -shared -fPIC -Wl,-soname,$1 -o \"$@\"; } && "
           "share libc-33.so.1 c.c && share libb-22.so.1 b.c libc-33.so.1 && "
           "share libquiz-11.so.7.2 quiz.c libb-22.so.1 && share libquiz-99.so.8 c.c");
  setenv("VIRTUAL_ENV", must_run("printf %%s $PWD/odd{env"), 1);
}

TestSuite(on_demand, IN_SANDBOX);

static struct {
  int (*answer)(void);
} quiz;
static const char *const NAMES[] = {"answer", NULL};

Test(on_demand, a_wheels_library_opens_with_its_neighbours) {
  install_wheel();
  Error error;
  const char *opened = NULL;
  OnDemand library = {"/gone/libquiz.so.6", .takes_any_release = true, .opened = &opened};
  cr_assert(open_on_demand(library, NAMES, &quiz, &error), "%s", error.message);
  cr_assert_eq(quiz.answer(), 42);
  assert_contains(opened, "libquiz-11.so.7.2");
}

Test(on_demand, a_release_or_a_file_that_is_named_is_the_only_one) {
  install_wheel();
  Error error;
  cr_assert_not(open_on_demand((OnDemand){.path = "libquiz.so.6"}, NAMES, &quiz, &error));
  assert_contains(error.message, "needs libquiz.so.6");
  cr_assert_not(open_on_demand((OnDemand){"libquiz.so.7", .chosen = LIBS "/libquiz-99.so.8"}, NAMES,
                               &quiz, &error));
  assert_contains(error.message, "libquiz-99.so.8 lacks answer");
  cr_assert(open_on_demand((OnDemand){.path = "libquiz.so.7"}, NAMES, &quiz, &error));
}
