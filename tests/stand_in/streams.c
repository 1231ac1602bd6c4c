// Streams, events and graphs. Work runs only when the host waits for it, and a stream only as far
// as that needs, so a missing wait shows as data that has not arrived.
#include "runtime/support/clock.h"
#include "tests/stand_in/stand_in.h"

#include <stdlib.h>
#include <string.h>

enum { PATIENCE_SECONDS = 120 };
static const char STREAM[] = "stream", EVENT[] = "event", GRAPH[] = "graph",
                  INSTANCE[] = "graph instance";

typedef struct Work {
  struct Work *next;
  Action *action;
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
};

struct CUevent_st {
  Handle handle;
  bool is_timed, in_capture;
  CUstream stream;
  long long place; // in that stream
  double time;
};

struct CUgraph_st {
  Handle handle;
  Queue nodes;
};

struct CUgraphExec_st {
  Handle handle;
  const Work *nodes;
};

static _Thread_local CUstream capturing;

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

static bool note_time(void *data) {
  (*(CUevent *)data)->time = seconds_now();
  return true;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  LOCKED;
  handle_check(event, EVENT);
  event->in_capture = is_captured(stream);
  if (!event->in_capture) enqueue(stream, note_time, (const void *)&event, sizeof(CUevent));
  event->stream = stream;
  event->place = stream->enqueued;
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

// In a capture, a forked stream's work is put off until its origin waits for it.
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
  if (!is_captured(stream)) stream->origin = event->stream->origin;
  if (stream == stream->origin && event->stream != stream)
    append(&stream->captured, &event->stream->captured);
  return 0;
}

// ---- Graphs ----

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  LOCKED;
  require_no_capture("another capture");
  REQUIRE(!is_captured(stream) && mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
          "a capture that is not thread-local disturbs the process's other threads");
  capturing = stream->origin = stream;
  return 0;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  LOCKED;
  REQUIRE(is_captured(stream) && stream == capturing, "this thread is not capturing that stream");
  *graph = handle_create(GRAPH, sizeof **graph);
  append(&(*graph)->nodes, &stream->captured);
  capturing = NULL;
  for (Handle *handle = all_handles(); handle; handle = handle->next) {
    CUstream other = (CUstream)handle;
    if (handle->kind != STREAM || other->origin != stream) continue;
    REQUIRE(!other->captured.first, "a forked stream never rejoined the capture");
    other->origin = NULL;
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

static bool run_nodes(void *data) {
  for (Work **next = data; *next; *next = (*next)->next)
    if (!(*next)->action((*next)->data)) return false;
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
  log_line("graph");
  enqueue(stream, run_nodes, (const void *)&instance->nodes, sizeof(Work *));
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
