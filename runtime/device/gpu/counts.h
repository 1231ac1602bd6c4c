// What a GPU's steps take, counted from their tables. None of it needs a GPU.
#pragma once

#include "runtime/program.h"

int64_t gpu_count_launches(const TfccStep *steps, int count); // of one batch on one GPU

// `times` is how often the stage runs in one batch.
typedef void StageVisit(const TfccLaunch *launch, const TfccStage *stage, double times,
                        void *context);
void gpu_visit_stages(const TfccStep *steps, int count, StageVisit *visit, void *context);
// Calls of NCCL, if several GPUs shared the batch.
int64_t gpu_count_all_reduces(const TfccStep *steps, int count);

static inline double stage_flops(const TfccStage *stage, int64_t rows) {
  return stage->flops + stage->flops_per_row * (double)rows;
}
