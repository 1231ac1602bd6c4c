#include "ir/graph/verify.h"

#include "tests/ir/fixture.h"
#include "tests/support/sandbox.h"

TestSuite(verify, WITH_SAMPLE);

// Builders make no faulty node, so these are altered copies of sound ones.
#define ASSERT_REJECTED(sound, change, fault)                                                      \
  do {                                                                                             \
    Node node = *(sound);                                                                          \
    const Node *root = &node;                                                                      \
    cr_assert_null(verify_graph(s->graph, &root, 1));                                              \
    (change);                                                                                      \
    assert_fault(verify_graph(s->graph, &root, 1), fault);                                         \
  } while (0)

static void assert_fault(const char *message, const char *fault) {
  cr_assert_not_null(message, "expected: %s", fault);
  assert_contains(message, fault);
}

Test(verify, rejects_faulty_nodes) {
  const Node *x = input(s, SHAPE(2, 3));
  const Node *other = input(s, SHAPE(4));
  const Node *index = sample_column(s, TYPE_I32, SCALAR, WHOLE(0, 1));
  ASSERT_REJECTED(squash(s, x), node.shape = other->shape, "another shape");
  ASSERT_REJECTED(squash(s, x), node.type = TYPE_I32, "type is wrong");
  ASSERT_REJECTED(squash(s, x), node.batched = false, "wrongly batched");
  ASSERT_REJECTED(squash(s, x), node.op = OP_NOT, "does not take this type");
  ASSERT_REJECTED(squash(s, x), node.op = OP_ADD, "number of operands");
  ASSERT_REJECTED(squash(s, x), node.id = x->id, "older than");
  ASSERT_REJECTED(flat(s, x), node.shape = other->shape, "shape is wrong");
  ASSERT_REJECTED(sum_all(s, x), node.reduce.axes = 1, "shape is wrong");
  ASSERT_REJECTED(graph_gather(s->graph, x, index, 0), node.axis = 1, "shapes do not fit");
  ASSERT_REJECTED(graph_concat(s->graph, (const Node *[]){x, x, x}, 3, 0), node.operand_count = 2,
                  "do not add up");
  const View stray = {.source_axis = {1}, .stride = {1}};
  ASSERT_REJECTED(graph_slice(s->graph, other, 0, 1, 2, 1, 0), node.view = &stray,
                  "its source lacks");
  const Labels crossed = {.operand = {{0, 1}, {1, 0}}};
  ASSERT_REJECTED(einsum(s, "ab,ab->", x, x), node.labels = &crossed, "two extents");
}

Test(verify, rejects_values_that_leave_their_loop) {
  const Loop *loop = graph_loop(s->graph, NULL, 2, false);
  const Node *carry = graph_scan_carry(s->graph, loop, 0, TYPE_F32, SCALAR, false);
  assert_fault(verify_graph(s->graph, &carry, 1), "outside its loop");
  const Node *stack =
      graph_scan_stack(s->graph, graph_scan(s->graph, loop, 0, NULL, NULL, NULL), carry);
  assert_fault(verify_graph(s->graph, &stack, 1), "no scan sets it");
}

Test(verify, rejects_faulty_modules) {
  const Node *x = input(s, SHAPE(2));
  const Node *w = weight(s, SHAPE(2));
  sample_assign(s, w, squash(s, w));
  cr_assert_null(verify_module(&s->module));
  Entry *train = &s->module.entries.items[SAMPLE_TRAIN];
  const struct {
    const Node *value;
    const char *fault;
  } faults[] = {
      {x, "train: case/weight_0 gets a batched value"},
      {real(s, 1), "another type or shape"},
      {graph_variable(s->graph, 1, TYPE_F32, w->shape), "no such variable"},
      {graph_batch_sum(s->graph, graph_input(s->graph, 0, TYPE_F32, SHAPE(3))), "no such column"},
      {graph_setting(s->graph, SETTING_FIRST_OPTION + 1), "no such option"},
  };
  for (int i = 0; i < COUNT_OF(faults); i++) {
    train->assignments.items[0].value = faults[i].value;
    assert_fault(verify_module(&s->module), faults[i].fault);
  }
  train->assignments.items[0].value = w;
  sample_assign(s, w, w);
  assert_fault(verify_module(&s->module), "assigned twice");
  s->module.entries.items[SAMPLE_PREDICT].flags &= ~(unsigned)ENTRY_TAKES_ROWS;
  PUSH(s->arena, s->module.entries.items[SAMPLE_PREDICT].outputs,
       (Output){.name = "x", .value = x});
  assert_fault(verify_module(&s->module), "there are no rows");
}
