// A GPU's launches for people: `--emit schedule`, and the index at the end of the source.
#include "codegen/gpu/gpu.h"

#include <inttypes.h>

typedef struct {
  FILE *out;
  const GpuPlan *plan;
  const char *target, *margin;
  Arena *arena;
} LaunchPrinter;

static void print_kernel(const LaunchPrinter *printer, const GpuJob *job, int variants,
                         int indent) {
  fprintf(printer->out, "%s%*skernel %s\n", printer->margin, indent, "",
          printable_name(printer->arena, job->kernel->name));
  if (job->call && variants)
    fprintf(printer->out, "%s%*s  a call of BLAS, or else\n", printer->margin, indent, "");
  for (int i = 0; i == 0 || i < variants; i++)
    fprintf(printer->out, "%s%*s  %s for %s in %s: %s\n", printer->margin, indent, "",
            i ? "a variant" : "scheduled", printer->target,
            printer->plan->plan->target->precision.name, schedule_text(&job->stages[i]->schedule));
}

static void print_jobs(const LaunchPrinter *printer, const GpuJobs *jobs, int variants,
                       int indent) {
  for (int i = 0; i < jobs->count; i++) {
    const GpuJob *job = jobs->items[i];
    if (job->kernel)
      print_kernel(printer, job, variants, indent);
    else
      fprintf(printer->out, "%s%*sloop of %" PRId64 " iterations\n", printer->margin, indent, "",
              job->step->loop->trip_count);
    print_jobs(printer, &job->body, variants, indent + 2);
  }
}

static void print_launch(const LaunchPrinter *printer, const Launch *launch, int indent) {
  FILE *out = printer->out;
  fprintf(out, "%s%*slaunch", printer->margin, indent, "");
  for (int i = 0; i < launch->variant_count; i++)
    fprintf(out, "%s %s", i ? " or" : "", printer->plan->functions.items[launch->functions[i]]);
  fprintf(out, ", on branch %d\n", launch->branch);
  for (int i = 0; i < launch->chains.count; i++) {
    const Chain *chain = launch->chains.items[i];
    if (chain->parts)
      fprintf(out,
              "%s%*s  chain in %" PRId64 " blocks%s, with %d bytes of values in shared memory\n",
              printer->margin, indent, "", chain_blocks(chain, 0).blocks,
              chain->batched ? " a row" : "", chain->shared_bytes);
    print_jobs(printer, &chain->jobs, launch->variant_count, indent + (chain->parts ? 4 : 2));
  }
  if (launch->tail.count) fprintf(out, "%s%*s  tail\n", printer->margin, indent, "");
  print_jobs(printer, &launch->tail, 1, indent + 4);
}

static void print_list(const LaunchPrinter *printer, const LaunchList *launches, int indent) {
  for (int i = 0; i < launches->count; i++) {
    const Launch *launch = launches->items[i];
    if (launch->loop)
      fprintf(printer->out, "%s%*sloop of %" PRId64 " iterations\n", printer->margin, indent, "",
              launch->loop->step->loop->trip_count);
    else
      print_launch(printer, launch, indent);
    print_list(printer, &launch->body, indent + 2);
  }
}

void print_launches(FILE *out, const GpuPlan *plan, const char *target, const char *margin) {
  const Module *module = plan->plan->module;
  LaunchPrinter printer = {out, plan, target, margin, module->graph->arena};
  for (int i = 0; i < module->entries.count; i++) {
    if (plan->entries[i].count)
      fprintf(out, "%sentry %s on %s in %s\n", margin, module->entries.items[i].name, target,
              plan->plan->target->precision.name);
    print_list(&printer, &plan->entries[i], 2);
  }
}
