#include "runtime/formats/dataset_names.h"

#include "runtime/formats/archive.h"
#include "runtime/support/nearest.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// The places under a search folder, as tfcc, Keras, Debian, torchvision and the authors name them.
// Folders end in a slash.
typedef struct {
  const char *name;
  const char *places[12];
} Known;

static const Known KNOWN[] = {
    {"mnist", {"mnist/", "mnist.npz", "MNIST/"}},
    {"fashion_mnist",
     {"fashion_mnist/", "fashion-mnist/", "FashionMNIST/", "fashion_mnist.npz",
      "fashion-mnist.npz"}},
    {"cifar10",
     {"cifar10/", "cifar-10/", "cifar-10-batches-bin/", "cifar-10-batches-py/",
      "cifar-10-batches-py-target/", "cifar10.npz", "cifar-10-binary.tar.gz",
      "cifar-10-python.tar.gz", "cifar-10-batches-py.tar.gz",
      "cifar-10-batches-py-target_archive"}},
};
enum { KNOWN_COUNT = sizeof KNOWN / sizeof *KNOWN };

static const Known *known(const char *name) {
  for (int i = 0; i < KNOWN_COUNT; i++)
    if (strcmp(name, KNOWN[i].name) == 0) return &KNOWN[i];
  return NULL;
}

const char *nearest_dataset_name(const char *source) {
  Nearest nearest = {.word = source};
  for (int i = 0; i < KNOWN_COUNT; i++) nearest_offer(&nearest, KNOWN[i].name);
  return nearest.name;
}

// An interrupted download leaves an empty folder, which must not hide a later place.
static bool holds_something(const char *path) {
  if (!ends_with(path, "/")) return access(path, F_OK) == 0;
  AUTO(archive_close) Archive folder = {0};
  return archive_open_folder(&folder, path, IGNORED_ERROR) && folder.count > 0;
}

static char *search_folder(const Known *set, const char *folder, Error *tried) {
  error_add(tried, "\n  %s", folder);
  for (const char *const *place = set->places; *place; place++) {
    char *path = heap_format("%s/%s", folder, *place);
    if (holds_something(path)) return path;
    free(path);
  }
  return NULL;
}

// An entry of $TFCC_DATA may also be the set's own folder.
static char *search_entry(const Known *set, char *entry, Error *tried) {
  for (size_t length = strlen(entry); length > 1 && entry[length - 1] == '/';)
    entry[--length] = '\0';
  char *found = search_folder(set, entry, tried);
  const char *last = basename(entry);
  size_t length = strlen(last);
  for (const char *const *place = set->places; !found && *place; place++)
    if (strncmp(*place, last, length) == 0 && strcmp(*place + length, "/") == 0 &&
        access(entry, F_OK) == 0)
      found = strdup(entry);
  return found;
}

// $VARIABLE/BELOW, or else $HOME/IN_HOME/BELOW. NULL if neither variable is set.
static char *user_folder(const char *variable, const char *below, const char *in_home) {
  const char *chosen = getenv(variable), *home = getenv("HOME");
  if (chosen && *chosen) return heap_format("%s/%s", chosen, below);
  return home && *home ? heap_format("%s/%s/%s", home, in_home, below) : NULL;
}

char *fetched_data_folder(void) {
  return user_folder("XDG_DATA_HOME", "tfcc", ".local/share");
}

char *find_data_source(const char *name, Error *error) {
  const Known *set = known(name);
  if (!set) return heap_format("%s", name);
  Error tried = {0};
  const char *variable = getenv("TFCC_DATA");
  char *found = NULL, *list = strdup(variable ? variable : "");
  for (char *rest = list, *entry = NULL; !found && (entry = strsep(&rest, ":"));)
    if (*entry) found = search_entry(set, entry, &tried);
  free(list);

  char *folders[] = {fetched_data_folder(), user_folder("KERAS_HOME", "datasets", ".keras"),
                     strdup("/usr/share/datasets")};
  for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
    if (!found && folders[i]) found = search_folder(set, folders[i], &tried);
    free(folders[i]);
  }
  if (!found)
    error_set(error,
              "the data set %s is in none of these folders:%s" END_OF_CAUSE
              "\nRun `tfcc fetch %s` where there is a network, or add its folder to TFCC_DATA",
              name, tried.message, name);
  return found;
}
