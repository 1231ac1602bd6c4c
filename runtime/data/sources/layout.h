// The ways in which a folder or an archive holds a data set.
#pragma once

#include "runtime/data/sources/options.h"
#include "runtime/data/sources/stored.h"

// `options` lists only the columns to read. A source without splits has SPLIT_TRAIN alone.
typedef struct {
  bool (*has)(const Archive *archive, Split split, const DatasetOptions *options);
  // Fills `stored` by column. The caller frees it, also after a failure.
  bool (*read)(const Archive *archive, Split split, const DatasetOptions *options, Stored *stored,
               Error *error);
  bool is_labelled_images; // so it can give one input and one target, no more
} DataLayout;

extern const DataLayout IDX_LAYOUT;    // train-images-idx3-ubyte and its three companions
extern const DataLayout CIFAR_LAYOUT;  // data_batch_1, ... and test_batch, binary or pickled
extern const DataLayout ARRAYS_LAYOUT; // x_train.npy and so on, as in an npz file

// Whether `path` is a file that ARRAYS_LAYOUT would read from the folder, for either split.
bool arrays_include(const Archive *folder, const DatasetOptions *options, const char *path);

// The first few members' names, for a message.
Place member_list(const Archive *archive);

// Finds the archive's layout. A folder that merely wraps another, or one archive, is replaced by
// it.
const DataLayout *layout_find(Archive *archive, const DatasetOptions *options, Error *error);
