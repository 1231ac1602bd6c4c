// Streams, events and graphs. Work runs only when the host waits for it, and a stream only as far
// as that needs, so a missing wait shows as data that has not arrived.
#include "runtime/support/clock.h"
#include "tests/stand_in/stand_in.h"

#include <stdlib.h>
#include <string.h>

enum { PATIENCE_SECONDS = 120, MOST_BRANCHES = 8 };
static const char STREAM[] = "stream", EVENT[] = "event", GRAPH[] = "graph",
                  INSTANCE[] = "graph instance";

// A vector clock: how many nodes of each of a capture's streams come before.
typedef struct {
  int of[MOST_BRANCHES];
} Past;

typedef struct Work {
  struct Work *next;
  Action *action;
  int branch; // in a graph, and there also
  Past past;
  Span span; // when it last ran
  max_align_t data[];
} Work;

typedef struct {
  Work *first, *last;
} Queue;

struct CUstream_st {
  Handle handle;
  Queue waiting, captured;
  long long enqueued, done;
  CUstream origin; // of the capture that it is part of
  int branch;      // its number there
  Past past;
};

struct CUevent_st {
  Handle handle;
  bool is_timed, in_capture;
  CUstream stream;
  long long place; // in that stream
  Past past;
  double time;
};

struct CUgraph_st {
  Handle handle;
  Queue nodes;
};

struct CUgraphExec_st {
  Handle handle;
  Work *nodes;
};

static _Thread_local CUstream capturing, branches[MOST_BRANCHES];
static _Thread_local int branch_count;
static double delay; // that events see

static void append(Queue *to, Queue *from) {
  if (!from->first) return;
  *(to->first ? &to->last->next : &to->first) = from->first;
  to->last = from->last;
  *from = (Queue){0};
}

bool is_captured(CUstream stream) {
  REQUIRE(stream, "the legacy default stream was used");
  return ((CUstream)handle_check(stream, STREAM))->origin != NULL;
}

void require_no_capture(const char *call) {
  REQUIRE(!capturing, "%s is forbidden while a graph is captured", call);
}

void enqueue(CUstream stream, Action *action, const void *data, size_t bytes) {
  Work *work = zeroed(sizeof *work + bytes);
  work->action = action;
  memcpy(work->data, data, bytes);
  REQUIRE(is_captured(stream) || !capturing, "work went to a stream that is not in the capture");
  work->branch = stream->branch;
  work->past = stream->past;
  if (stream->origin) stream->past.of[stream->branch]++;
  append(stream->origin ? &stream->captured : &stream->waiting, &(Queue){work, work});
  stream->enqueued += !stream->origin;
}

static bool advance(CUstream stream, long long place) {
  for (; stream->done < place; stream->done++) {
    Work *work = stream->waiting.first;
    if (!work->action(work->data)) return false;
    stream->waiting.first = work->next;
    free(work);
  }
  return true;
}

static void finish(CUstream stream, long long place) {
  require_no_capture("waiting");
  double start = seconds_now();
  while (!advance(stream, place)) {
    REQUIRE(seconds_now() < start + PATIENCE_SECONDS, "a stream hangs");
    let_others_run();
  }
}

void finish_all_streams(void) {
  for (Handle *handle = all_handles(); handle; handle = handle->next)
    if (handle->kind == STREAM && handle->context == current_context())
      finish((CUstream)handle, ((CUstream)handle)->enqueued);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  LOCKED;
  REQUIRE(flags <= CU_STREAM_NON_BLOCKING, "cuStreamCreate has no flags %u", flags);
  *stream = handle_create(STREAM, sizeof **stream);
  return 0;
}

CUresult cuStreamSynchronize(CUstream stream) {
  LOCKED;
  REQUIRE(!is_captured(stream), "waiting for a stream that is being captured");
  finish(stream, stream->enqueued);
  return 0;
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  cuStreamSynchronize(stream);
  LOCKED;
  handle_destroy(stream, STREAM);
  return 0;
}

// ---- Events ----

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  LOCKED;
  *event = handle_create(EVENT, sizeof **event);
  (*event)->is_timed = !(flags & CU_EVENT_DISABLE_TIMING);
  return 0;
}

CUresult cuEventDestroy_v2(CUevent event) {
  LOCKED;
  handle_destroy(event, EVENT);
  return 0;
}

void pass_time(const char *name) {
  const char *fastest = getenv("STAND_IN_FASTEST");
  delay += fastest && strcmp(fastest, name) != 0;
}

static bool note_time(void *data) {
  (*(CUevent *)data)->time = seconds_now() + delay;
  return true;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  LOCKED;
  handle_check(event, EVENT);
  event->in_capture = is_captured(stream);
  if (!event->in_capture) enqueue(stream, note_time, (const void *)&event, sizeof(CUevent));
  event->stream = stream;
  event->place = stream->enqueued;
  event->past = stream->past;
  return 0;
}

static void require_recorded(CUevent event) {
  handle_check(event, EVENT);
  REQUIRE(event->stream && !event->in_capture, "an event was never recorded, or only in a graph");
}

CUresult cuEventQuery(CUevent event) {
  LOCKED;
  require_no_capture("cuEventQuery");
  require_recorded(event);
  if (advance(event->stream, event->place)) return 0;
  let_others_run();
  return CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
  LOCKED;
  require_recorded(event);
  finish(event->stream, event->place);
  return 0;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  LOCKED;
  require_recorded(start);
  require_recorded(end);
  REQUIRE(start->is_timed && end->is_timed, "an event was made without timing");
  if (start->stream->done < start->place || end->stream->done < end->place)
    return CUDA_ERROR_NOT_READY;
  *milliseconds = (float)(1e3 * (end->time - start->time));
  return 0;
}

static bool follow(void *data) {
  const struct CUevent_st *event = data;
  return advance(event->stream, event->place);
}

static void join_capture(CUstream stream) {
  REQUIRE(branch_count < MOST_BRANCHES, "a capture has too many streams");
  stream->origin = capturing;
  stream->past = (Past){0};
  branches[stream->branch = branch_count++] = stream;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  LOCKED;
  handle_check(event, EVENT);
  REQUIRE(!flags && event->stream, "cuStreamWaitEvent has flags, or an event never recorded");
  if (!event->in_capture) {
    REQUIRE(!is_captured(stream), "a graph cannot wait for an event from outside it");
    enqueue(stream, follow, event, sizeof *event);
    return 0;
  }
  REQUIRE(event->stream->origin, "waiting for an event of a capture that has ended");
  if (!is_captured(stream)) join_capture(stream);
  for (int i = 0; i < MOST_BRANCHES; i++)
    if (event->past.of[i] > stream->past.of[i]) stream->past.of[i] = event->past.of[i];
  return 0;
}

// ---- Graphs ----

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  LOCKED;
  require_no_capture("another capture");
  REQUIRE(!is_captured(stream) && mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
          "a capture that is not thread-local disturbs the process's other threads");
  capturing = stream;
  branch_count = 0;
  join_capture(stream);
  return 0;
}

// Lists these nodes, each only just before the first that needs it.
static void list_nodes(Queue *nodes, Past wanted) {
  for (int i = 0; i < branch_count; i++) {
    Queue *left = &branches[i]->captured;
    while (left->first && left->first->past.of[i] < wanted.of[i]) {
      Work *node = left->first;
      left->first = node->next;
      node->next = NULL;
      list_nodes(nodes, node->past);
      append(nodes, &(Queue){node, node});
    }
  }
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  LOCKED;
  REQUIRE(is_captured(stream) && stream == capturing, "this thread is not capturing that stream");
  *graph = handle_create(GRAPH, sizeof **graph);
  list_nodes(&(*graph)->nodes, stream->past);
  capturing = NULL;
  for (int i = 0; i < branch_count; i++) {
    REQUIRE(!branches[i]->captured.first, "a forked stream never rejoined the capture");
    branches[i]->origin = NULL;
  }
  return 0;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *instance, CUgraph graph,
                                     unsigned long long flags) {
  LOCKED;
  REQUIRE(!flags, "cuGraphInstantiateWithFlags has flags");
  *instance = handle_create(INSTANCE, sizeof **instance);
  (*instance)->nodes = ((CUgraph)handle_check(graph, GRAPH))->nodes.first;
  return 0;
}

typedef struct {
  Work *first, *next;
} GraphRun;

// A node must not race with those that have run but that it does not follow.
static bool run_nodes(void *data) {
  enum { MOST_BESIDE = 256 };
  for (GraphRun *run = data; run->next; run->next = run->next->next) {
    Work *node = run->next;
    Span beside[MOST_BESIDE];
    int count = 0;
    for (const Work *other = run->first; other != node && count < MOST_BESIDE; other = other->next)
      if (other->past.of[other->branch] >= node->past.of[other->branch])
        beside[count++] = other->span;
    order_beside(beside, count);
    node->span.first = watch_time();
    bool is_done = node->action(node->data);
    node->span.end = watch_time();
    order_beside(NULL, 0);
    if (!is_done) return false;
  }
  return true;
}

CUresult cuGraphUpload(CUgraphExec instance, CUstream stream) {
  LOCKED;
  handle_check(instance, INSTANCE);
  REQUIRE(!is_captured(stream), "a graph is uploaded inside a capture");
  note_graph_is_ready();
  return 0;
}

CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream) {
  LOCKED;
  require_no_capture("launching a graph");
  handle_check(instance, INSTANCE);
  int forked = 0;
  for (const Work *node = instance->nodes; node; node = node->next) forked += node->branch != 0;
  log_line("graph with %d forked nodes", forked);
  enqueue(stream, run_nodes, &(GraphRun){instance->nodes, instance->nodes}, sizeof(GraphRun));
  return 0;
}

CUresult cuGraphDestroy(CUgraph graph) {
  LOCKED;
  handle_destroy(graph, GRAPH);
  return 0;
}

CUresult cuGraphExecDestroy(CUgraphExec instance) {
  LOCKED;
  handle_destroy(instance, INSTANCE);
  return 0;
}
