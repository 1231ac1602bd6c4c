#include "ir/graph/print.h"

#include "tests/ir/fixture.h"

#include <stdlib.h>

TestSuite(print, WITH_SAMPLE);

Test(print, writes_a_module) {
  const Node *x = input(s, SHAPE(9));
  const Node *w = weight(s, SHAPE(3));
  s->graph->origin = (Origin){.scope = "filter", .line = 4, .column = 8};
  x = graph_view(s->graph, x, SHAPE(5, 3), &(View){.stride = {2, 1}, .offset = {-1}});
  const Node *y = einsum(s, "ab,b->a", x, w);
  s->graph->origin = (Origin){.phase = PHASE_UPDATE};
  sample_output(s, y, EXACTLY);
  sample_assign(s, w, scale(s, w, 0.5));

  char *text = NULL;
  size_t size = 0;
  FILE *out = open_memstream(&text, &size);
  print_module(out, &s->module);
  fclose(out);
  cr_expect_str_eq(text, "%0: f32[*, 9] = input case/x_0\n"
                         "%1: f32[3] = parameter case/weight_0\n"
                         "\npredict {\n"
                         "  %2: f32[*, 5, 3] = view(%0) at [2*a + b - 1] else 0  # filter 4:8\n"
                         "  %3: f32[*, 5] = contract(%2, %1) ab,b->a  # filter 4:8\n"
                         "  output case/node_3 = %3\n"
                         "}\n"
                         "\ntrain {\n"
                         "  %6: f32[3] = multiply(%1, 0.5)  # update\n"
                         "  assign case/weight_0 = %6\n"
                         "}\n");
  free(text);
}
