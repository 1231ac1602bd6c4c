// A library fits its host: a process that forks, and the rules for names in C and Fortran.
#include "tests/support/sandbox.h"
#include "tests/support/sanitizer.h"

#include <string.h>

#define LIBRARY "tfcc m.model --library --cpu native --gpu none"

TestSuite(hosts, IN_SANDBOX);

Test(hosts, a_handle_works_in_a_forked_child) {
  write_text("m.model", "model net(x: f32[8]) { sum(x * x) }");
  must_run(LIBRARY " && " TFCC_BUILD_CC " -I. %s '" SOURCE_FOLDER
                   "/tests/programs/library/fixtures/forks.c' libnet.a -pthread -ldl -lm -o forks",
           SANITIZER_FLAGS);
  cr_assert_str_eq(must_run("TFCC_EXACT_THREADS=1 ./forks cpu"), "equal\n");
}

Test(hosts, any_name_gives_a_module_that_links) {
  need_tool("gfortran");
  char long_name[151] = "";
  memset(long_name, 'n', sizeof long_name - 1);
  const char *const names[][2] = {{"_1", "model_1"}, {long_name, formatted("%.50s", long_name)}};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    const char *name = names[i][0], *in_fortran = names[i][1];
    write_text("m.model", formatted("model %s(X: f32[1], x: f32[1], rows: f32[1], %s: f32[1]) "
                                    "{ X + x + rows + %s }",
                                    name, long_name, long_name));
    assert_failure(run_command(LIBRARY), 0, formatted("the module is %s_library", in_fortran));
    write_text("host.f90", formatted("use %s_library\ntype(%s_model) m\n"
                                     "print '(i0)', %s_create(m)\ncall %s_destroy(m)\nend\n",
                                     in_fortran, in_fortran, in_fortran, in_fortran));
    must_run(TFCC_BUILD_CC " -Wall -Werror -fsyntax-only %s.h", name);
    cr_assert_str_eq(must_run("gfortran -std=f2018 -Wall -Werror %s %s.f90 host.f90 lib%s.a "
                              "-pthread -ldl -o host && ./host",
                              SANITIZER_FLAGS, name, name),
                     "0\n");
  }
}

Test(hosts, fortran_checks_the_shapes_of_arrays) {
  need_tool("gfortran");
  write_text("m.model", "model net(x: f32[3, 1, 2]) { sum(x[:, 0, 0])[none] }");
  must_run(LIBRARY " && gfortran -std=f2018 -Wall -Werror -fcheck=all %s net.f90 '" SOURCE_FOLDER
                   "/tests/programs/library/fixtures/shapes.f90' libnet.a -pthread -ldl -o host",
           SANITIZER_FLAGS);
  const char *rule =
      ": Fortran's axes are in the reverse of C's and Python's order, with the rows last\n";
  cr_assert_str_eq(
      must_run("./host"),
      formatted("9 27 45 63\n9 27 45 63\n9 27 45 63\n9 27 45 63\n9 27 -1 -1\n9 -1 45 -1\n"
                "input1 has the shape (4, 3, 1, 2), and needs (2, 1, 3, 4)%s"
                "input1 has the shape (3, 2, 4), and needs (2, 1, 3, 4)%s"
                "input1 has the shape (2, 1, 3, 3), and needs (2, 1, 3, 4)%s"
                "output1 has the shape (2, 2), and needs (1, 4)%sT\n",
                rule, rule, rule, rule));
}

Test(hosts, names_of_the_c_library_are_refused) {
  const char *const names[][2] = {{"timer", "timer_create"},
                                  {"sem", "sem_destroy"},
                                  {"pthread", "pthread_create"},
                                  {"features", "features.h"}};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    write_text("m.model", formatted("model %s(x: f32[1]) { x }", names[i][0]));
    assert_failure(run_command(LIBRARY), 1, names[i][1]);
  }
}

// The search sees that the rows are the same, and the second stage begins from the first's average.
Test(hosts, stages_and_further_models_have_calls) {
  need_tool("gfortran");
  write_text("m.model",
             "model net(x: f32) { param w = 0.0\n w * x }\n"
             "model pair(a: f32, b: f32[2]) { param w = 0.0\n w * a + b }\n"
             "model constant() { param w = 0.0\n w }\n"
             "train rough { loss = mae\n"
             "  optimizer = sgd(learning_rate = 1, use_ema = true, ema_momentum = 0.5) }\n"
             "train fine { loss = mse, optimizer = lbfgs() }\n");
  write_text("host.f90", "use net_library\ntype(net_model) m\nreal loss, w(1), y(2)\ninteger s\n"
                         "s = net_create(m)\n"
                         "do i = 1, 12\n"
                         "  if (i == 3) s = s + net_set_option(m, 'stage', 2.0)\n"
                         "  if (i == 3) s = s + net_predict_constant(m, 1, w)\n"
                         "  s = s + net_train_step(m, 2, [1.0, 1.0], [6.0, 8.0], loss)\n"
                         "end do\n"
                         "s = s + net_predict_pair(m, 1, [2.0], [1.0, 2.0], y)\n"
                         "print '(i0, 3f6.2, i2)', s, w, y, net_set_option(m, 'stage', 3.0)\n"
                         "call net_destroy(m)\nend\n");
  must_run(LIBRARY " && " TFCC_BUILD_CC " -Wall -Werror -fsyntax-only net.h");
  assert_contains(read_whole("net.h", NULL),
                  "int net_predict_pair(net_model *model, int64_t rows, "
                  "const float *in_a, const float *in_b, float *output1)");
  cr_assert_str_eq(must_run("gfortran -std=f2018 -Wall -Werror %s net.f90 host.f90 libnet.a "
                            "-pthread -ldl -o host && ./host",
                            SANITIZER_FLAGS),
                   "0  1.50 15.00 16.00 1\n");
}
