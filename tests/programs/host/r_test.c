// The R package, whose tests are in r/tests.
#include "tests/support/sandbox.h"
#include "tests/support/sanitizer.h"

#include <stdlib.h>

TestSuite(r, IN_SANDBOX);

// R CMD check has no way to preload a sanitizer, so there the tests run without it.
Test(r, the_package_passes_its_check_and_its_example_learns) {
  need_tool("Rscript");
  must_run("R CMD build '" SOURCE_FOLDER "/r' && mkdir tfcc.Rcheck");
  const char *rscript = formatted("R_LIBS=tfcc.Rcheck %s Rscript", SANITIZER_PRELOAD);
  if (TFCC_SANITIZE[0]) {
    must_run("R CMD INSTALL -l tfcc.Rcheck tfcc_" TFCC_VERSION ".tar.gz");
    must_run("%s '" SOURCE_FOLDER "/r/tests/net.R'", rscript);
  } else { // with no repository, it asks no server about dependencies
    write_text("profile", "options(repos = character())\n");
    assert_contains(must_run("R_PROFILE_USER=$PWD/profile _R_CHECK_FORCE_SUGGESTS_=false "
                             "R CMD check --no-manual tfcc_" TFCC_VERSION ".tar.gz"),
                    "Status: OK");
  }
  const char *said =
      must_run("cp $MODELS/embedding/drag.model . && %s $MODELS/embedding/example.R", rscript);
  cr_assert_float_eq(strtod(said, NULL), 0.5 * 0.8 * 0.8 / 2, 0.02, "%s", said);
}
