// What `cmake --install` leaves, used after the tree has been moved.
#include "compiler/support/configuration.h"
#include "tests/support/sandbox.h"

#include <stdlib.h>
#include <string.h>

TestSuite(install, IN_SANDBOX);

static void install_and_move(void) {
  must_run("'" CMAKE_COMMAND "' --install '" BUILD_FOLDER
           "' --prefix $PWD/first && mv first moved");
  setenv("PATH", must_run("printf %%s \"${PATH#*:}\""), 1); // without the build folder
}

Test(install, the_module_finds_tfcc_and_its_examples) {
  need_tool("/usr/share/lmod/lmod/libexec/lmod");
  install_and_move();
  write_text("job.sh", "set -e\n"
                       ". /usr/share/lmod/lmod/init/bash\n"
                       "module use $PWD/moved/share/modulefiles\n"
                       "module load tfcc/" TFCC_VERSION "\n"
                       "test $(command -v tfcc) = $PWD/moved/bin/tfcc\n"
                       "tfcc $TFCC_MODELS/hello.model --gpu none\n"
                       "module unload tfcc\n"
                       "test -z \"$TFCC_MODELS\"\n"
                       "./hello\n");
  cr_assert_str_eq(must_run("HOME=$PWD bash job.sh"), "7\n");
}

Test(install, the_man_page_has_every_flag_and_command) {
  need_tool("man");
  install_and_move();
  Outcome page = run_command("LC_ALL=C MANWIDTH=200 man --warnings -M moved/share/man tfcc");
  cr_assert(page.status == 0 && !*page.err, "%s", page.err);
  char *words = (char *)must_run("moved/bin/tfcc --help | grep -oE -- '--[a-z-]+|^  tfcc [a-z]+'");
  assert_contains(words, "--library");
  for (const char *word = NULL; (word = strsep(&words, "\n"));) assert_contains(page.out, word);
}

static const char *completions(const char *line) {
  write_text("complete.sh", ". moved/share/bash-completion/completions/tfcc\n"
                            "COMP_WORDS=(\"$@\") COMP_CWORD=$(($# - 1))\n"
                            "_tfcc \"$1\" \"${@: -1}\" \"${@: -2:1}\"\n"
                            "echo \"${COMPREPLY[@]}\"\n");
  return must_run("PATH=$PWD/moved/bin:$PATH bash complete.sh %s", line);
}

Test(install, completion_knows_commands_flags_and_values) {
  install_and_move();
  must_run("touch digits.model digits.csv");
  cr_assert_str_eq(completions("tfcc d"), "doctor digits.model\n");
  cr_assert_str_eq(completions("tfcc digits.model --li"), "--library\n");
  cr_assert_str_eq(completions("tfcc digits.model --emit f"), "fused\n");
  cr_assert_str_eq(completions("tfcc digits.model --cpu a"), "aarch64\n");
  cr_assert_str_eq(completions("tfcc fetch c"), "cifar10\n");
}
