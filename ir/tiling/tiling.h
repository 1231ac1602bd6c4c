// Loop tiling with recomputation, for values that are far larger than what they are made from and
// than what is made from them: the scores of attention, or the distances between all particles.
//
// Such a *bulky* value is never stored. A reduction or contraction that shrinks it is an *exit*.
// Exits that can go together form a *nest* of loops, which computes the bulky values tile by tile
// from their small inputs. A later nest, as for the gradient, computes them again.
//
//   in parallel, for each element of CUT_PARALLEL and each part of CUT_OUTER
//     for each block of that part of CUT_OUTER
//       for each pass: for each block of CUT_INNER that no mask hides
//
// An exit that needs another's result, as a softmax's sum needs its maximum, is in a later pass.
#pragma once

#include "ir/graph/graph.h"
#include "ir/target/target.h"

typedef enum { CUT_PARALLEL, CUT_OUTER, CUT_INNER, CUT_COUNT } CutLevel;

// The axis of a value that each cut divides, or NO_AXIS.
typedef struct {
  int of[CUT_COUNT];
} CutAxes;

// Block number b of CUT_OUTER is block b / parts of part b % parts, which evens out a triangle.
typedef struct {
  int64_t extent, length; // the last blocks may reach past the extent
  int64_t parts, blocks;  // blocks in each part
} Blocking;

// What a nest knows of a node.
typedef struct {
  bool is_tiled, is_exit;
  bool follows_exit;             // it depends on one of the nest's exits
  CutAxes axes, operand_axes[2]; // the second only in an exit, where they include what it reduces
  int pass;
} TiledNode;

typedef struct {
  Graph *graph;
  const Target *target;
  const Table *maxima; // by node id: the REDUCE that an earlier nest's result stands for
  TiledNode *nodes;    // by id
  NodeList exits;
  Blocking cuts[CUT_COUNT];
} TileNest;

static inline bool is_maximum(const Node *exit) {
  return exit->op == OP_REDUCE && exit->reduce.kind != REDUCE_SUM;
}

// Replaces each exit under the roots by its nest's result.
void tile_bulky_values(Graph *graph, NodeList *roots, const Target *target, int64_t usual_rows);

// nests.c: the cuts of an operand. False if a tile of the node reads outside one of the operand.
bool follow_cuts(const Node *node, int side, CutAxes axes, CutAxes *of_operand);
// loops.c: the value of each exit, or NULL if the loops cannot be built.
const Node **build_nest(const TileNest *nest);
// masks.c: whether this tile, by the blocks of its outer and inner cut, changes no exit.
bool tile_is_masked(const TileNest *nest, int64_t outer, int64_t inner);
