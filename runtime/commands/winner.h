// What a finished study keeps of its best trials.
#pragma once

#include "runtime/commands/trial.h"

// Zeroed, it may be freed.
typedef struct {
  History histories[LEADER_COUNT]; // by leader, as the means over its folds
  json_t *members;                 // the files of the ensemble, within the folder
  json_t *record;                  // what the winner's own run would have
  char *command;                   // that trains it on all rows
  bool is_cut_short;               // by a stop, while a lost checkpoint was trained again
} Winner;

// Writes the weights and the out-of-fold predictions. There must be a leader.
bool winner_keep(Winner *winner, const Study *study, Workshop *workshop, const Shelf *shelf,
                 const char *folder);
void winner_free(Winner *winner);
