// Takes what a command would print or write, for its host.
#include "runtime/data/predictions/writer.h"
#include "runtime/host/arrays.h"
#include "runtime/host/job.h"

#include <stdlib.h>

#define JOB_OF(pointer, member) ((TfccJob *)((char *)(pointer) - offsetof(TfccJob, member)))

static void add_result(TfccJob *job, const char *name, Array owned) {
  HEAP_PUSH(job->results, job->result_count, array_to_host(heap_format("%s", name), &owned));
}

static void add_numbers(TfccJob *job, const char *name, const double *values, int rank,
                        int64_t count) {
  double *copy = heap_zeroed((size_t)count, sizeof *copy);
  if (count) memcpy(copy, values, (size_t)count * sizeof *copy);
  add_result(job, name, array_dense(copy, NUMBER_F64, rank, &count));
}

static void take_history(SessionHost *self, const History *history) {
  for (int i = 0; i < history->count; i++)
    add_numbers(JOB_OF(self, host), history->series[i].name, history->series[i].values, 1,
                history->epochs);
}

static bool take_outputs(SessionHost *self, const TfccEntry *entry, int64_t rows,
                         void *const *outputs, TfccRange part, Error *error) {
  TfccJob *job = JOB_OF(self, host);
  for (int i = 0; i < entry->output_count; i++) {
    const TfccOutput *output = &entry->outputs[i];
    if (part.first == 0) {
      Array all =
          output->batched ? output_form(output, rows) : array_of_tensor(&output->tensor, NULL);
      if (!(all.data = malloc(array_bytes(&all) + 1)))
        return FAIL(error,
                    "there is no memory for %s of outputs" REMEDY "send them to a file with --to",
                    figure_of_bytes((double)array_bytes(&all)).text);
      add_result(job, output->tensor.name, all);
    }
    TfccRange own = output->batched ? part : (TfccRange){0, 1};
    int64_t bytes = tensor_bytes(&output->tensor);
    memcpy((char *)job->results[i].data + own.first * bytes, outputs[i],
           (size_t)((own.end - own.first) * bytes));
  }
  return true;
}

static void take_start(TfccJob *job, const json_t *event) {
  job->has_started = true;
  job->is_muted = false;
  free(job->folder);
  job->folder = heap_format("%s", json_text_at(event, "out"));
  if (job->command != COMMAND_SWEEP) return;
  TfccHostArray out = {heap_format("out"), .rank = 1, .shape = {1},
                       .texts = (const char **)&job->folder, 1};
  HEAP_PUSH(job->results, job->result_count, out);
}

static void take_event(Listener *self, const json_t *event) {
  static const char *const NO_METRICS[] = {"event", "rows", "seconds", NULL};
  TfccJob *job = JOB_OF(self, listener);
  if (strcmp(json_text_at(event, "event"), "start") == 0) take_start(job, event);
  if (job->command != COMMAND_EVALUATE || strcmp(json_text_at(event, "event"), "evaluate") != 0)
    return;
  FOR_EACH_MEMBER (member, event)
    if (!names_include(NO_METRICS, member.key))
      add_numbers(job, member.key, &(double){json_real_value_in(NUMBER_F64, member.value)}, 0, 1);
}

static void post_line(TfccJob *job, const char *line) {
  static const char WARNING[] = "warning: ";
  bool warns = strncmp(line, WARNING, strlen(WARNING)) == 0;
  if (!job->is_muted)
    news_post(&job->news, warns ? TFCC_WARNING : TFCC_LINE, warns ? line + strlen(WARNING) : line);
}

// A notebook evaluates and predicts often, and need not hear each time on what and with which
// weights.
static void hear(Listener *self, Saying kind, const char *line) {
  TfccJob *job = JOB_OF(self, listener);
  bool trains = job->command == COMMAND_TRAIN || job->command == COMMAND_SWEEP;
  if (kind == SAID_PROGRESS)
    news_post(&job->news, TFCC_PROGRESS, line);
  else if (trains || job->has_started)
    post_line(job, line);
}

// The stream's buffer makes each write a whole number of lines.
static ssize_t write_notes(void *job, const char *bytes, size_t size) {
  AUTO_FREE char *lines =
      heap_format("%.*s", (int)(size - (size && bytes[size - 1] == '\n')), bytes);
  post_line(job, lines);
  return (ssize_t)size;
}

bool job_listen(TfccJob *job, Error *error) {
  job->host.take_outputs = take_outputs;
  job->host.take_history = take_history;
  job->listener = (Listener){hear, take_event,
                             fopencookie(job, "w", (cookie_io_functions_t){.write = write_notes})};
  return (job->listener.notes && setvbuf(job->listener.notes, NULL, _IOLBF, BUFSIZ) == 0) ||
         FAIL(error, "out of memory");
}

void job_stop_listening(TfccJob *job) {
  if (job->listener.notes) fclose(job->listener.notes);
  for (int64_t i = 0; i < job->result_count; i++) {
    free((void *)job->results[i].name);
    free((void *)job->results[i].data);
  }
  free(job->results);
}
