// tfcc fetch: downloads a data set, whole or not at all, to where programs look for it.
#include "compiler/driver/commands.h"
#include "compiler/fetch/catalogue.h"
#include "compiler/fetch/download.h"
#include "compiler/support/configuration.h"
#include "ir/support/text.h"
#include "runtime/formats/compression.h"
#include "runtime/formats/content.h"
#include "runtime/formats/dataset_names.h"
#include "runtime/formats/file.h"
#include "runtime/support/flags.h"
#include "runtime/support/on_demand.h"

#include <openssl/sha.h>
#include <stdlib.h>
#include <unistd.h>

enum { SHA256_DIGITS = 2 * SHA256_DIGEST_LENGTH };

static struct {
  SYMBOL_POINTER(SHA256)
} crypto;

typedef struct {
  Arena *arena;
  const char *output, *mirror, *proxy, *checksums;
  bool wants_help;
  LIST(PublishedSet) sets;
} FetchRequest;

// ---- The command line ----

static bool add_set(FetchRequest *fetch, const char *name, Error *error) {
  for (const PublishedSet *set = published_sets; set->name; set++)
    if (strcmp(name, set->name) == 0) {
      PUSH(fetch->arena, fetch->sets, *set);
      return true;
    }
  const char *nearest = nearest_dataset_name(name);
  return nearest ? FAIL(error, "there is no data set %s" REMEDY "did you mean %s?", name, nearest)
                 : FAIL(error, "there is no data set %s" REMEDY "see `tfcc fetch --help`", name);
}

static bool print_help(const Flag *flags, int count) {
  puts("tfcc fetch NAME...    download data sets for later jobs\n");
  for (const PublishedSet *set = published_sets; set->name; set++)
    printf("  %-15s by %s\n", set->name, set->credit);
  putchar('\n');
  flags_print_help(stdout, flags, count);
  return true;
}

static bool read_words(char *const *words, FetchRequest *fetch, Error *error) {
  const Flag flags[] = {
      {"output", "DIR", "put the set's folder here; default: ~/.local/share/tfcc", 'o',
       .text = &fetch->output},
      {"mirror", "URL", "take URL/NAME/FILE instead; default: $TFCC_MIRROR",
       .text = &fetch->mirror},
      {"proxy", "URL", "default: $https_proxy and $http_proxy", .text = &fetch->proxy},
      {"checksums", "FILE", "what sha256sum printed for a mirror whose files are not the originals",
       .text = &fetch->checksums},
      {"help", NULL, "print this", 'h', .is_given = &fetch->wants_help},
  };
  FlagReader reader = {.flags = flags, .flag_count = COUNT_OF(flags), .words = words};
  for (FlagArgument argument; flags_next(&reader, &argument, error);) {
    if (argument.flag == ARGUMENT_END && fetch->wants_help)
      return print_help(flags, COUNT_OF(flags));
    if (argument.flag == ARGUMENT_END)
      return fetch->sets.count || FAIL(error, "name a data set, as in `tfcc fetch mnist`" REMEDY
                                              "see `tfcc fetch --help`");
    if (argument.flag == ARGUMENT_WORD && !add_set(fetch, argument.value, error)) return false;
  }
  return false;
}

// ---- Checksums ----

static bool has_sha256(Bytes bytes, const char *wanted) {
  unsigned char sum[SHA256_DIGEST_LENGTH];
  char text[SHA256_DIGITS + 1];
  crypto.SHA256(bytes.data, bytes.size, sum);
  for (size_t i = 0; i < sizeof sum; i++) snprintf(text + 2 * i, 3, "%02x", sum[i]);
  return strcasecmp(text, wanted) == 0;
}

static bool verify(const PublishedFile *file, Bytes bytes, Error *error) {
  bool good = has_sha256(bytes, file->sha256);
  if (!good && is_gzip(bytes)) {
    AUTO(buffer_free) HostBuffer plain = {0};
    good = gzip_decompress(file->name, bytes, &plain, error) &&
           has_sha256(buffer_bytes(&plain), file->sha256);
  }
  return good || FAIL(error, "its checksum is wrong%s", is_gzip(bytes) ? "" : content_hint(bytes));
}

// Lines are "SUM  PATH". One for NAME/FILE wins over one for FILE alone.
static bool take_checksums(const FetchRequest *fetch, PublishedSet *set, Error *error) {
  AUTO(buffer_free) HostBuffer list = {0};
  if (!file_map(fetch->checksums, &list, error)) return false;
  char *text = arena_format(fetch->arena, "%.*s", (int)(list.size & INT32_MAX), list.data);
  int fit[COUNT_OF(set->files)] = {0};
  for (char *line = NULL; (line = strsep(&text, "\r\n"));) {
    if (strspn(line, "0123456789abcdefABCDEF") != SHA256_DIGITS || !line[SHA256_DIGITS]) continue;
    line[SHA256_DIGITS] = '\0';
    const char *path = line + SHA256_DIGITS + 1;
    path = arena_format(fetch->arena, "/%s", path + strspn(path, " *"));
    for (int i = 0; set->files[i].name; i++) {
      const char *whole = arena_format(fetch->arena, "/%s/%s", set->name, set->files[i].name);
      int score = ends_with(path, whole) + ends_with(path, strrchr(whole, '/'));
      if (score <= fit[i]) continue;
      fit[i] = score;
      set->files[i].sha256 = line;
    }
  }
  return true;
}

// ---- Fetching ----

static const char *without_password(Arena *arena, const char *url) {
  const char *host = strstr(url, "://");
  host = host ? host + 3 : url;
  const char *at = memrchr(host, '@', strcspn(host, "/"));
  return at ? arena_format(arena, "%.*s%s", (int)(host - url), url, at + 1) : url;
}

static bool fetch_file(const FetchRequest *fetch, const PublishedSet *set,
                       const PublishedFile *file, HostBuffer *bytes, Error *error) {
  Text failures = {.arena = fetch->arena};
  for (const char *const *source = set->sources; *source; source++) {
    const char *url = arena_format(fetch->arena, "%s/%s", *source, file->name);
    if (download(url, fetch->proxy, file->name, bytes, error) &&
        verify(file, buffer_bytes(bytes), error)) {
      fprintf(stderr, "%s: %.1f MB, checked\n", file->name, (double)bytes->size / 1e6);
      return true;
    }
    buffer_free(bytes);
    text_add(&failures, "\n  %s: %s", without_password(fetch->arena, url), error->message);
  }
  return FAIL(error, "cannot fetch %s, so nothing was saved:%s", set->name, text_string(&failures));
}

static bool is_in_place(const PublishedFile *file, const char *path) {
  AUTO(buffer_free) HostBuffer bytes = {0};
  return file_map(path, &bytes, IGNORED_ERROR) && verify(file, buffer_bytes(&bytes), IGNORED_ERROR);
}

// A file that fails its checksum may be damaged, or may be the user's own variant of the set.
static bool keep_earlier(const Replacement *file, const char *path, Error *error) {
  if (!replacement_loses_bytes(file)) return true;
  Path backup;
  if (!file_refuse_link(path, error) || !file_back_up(path, &backup, error)) return false;
  fprintf(stderr, "tfcc: note: %s was not the published file, and is kept as %s\n", path,
          backup.text);
  return true;
}

// Half a set would hide a whole one in a later place, so files are saved only when all are there.
static bool fetch_set(const FetchRequest *fetch, const PublishedSet *set, const char *folder,
                      Error *error) {
  HostBuffer files[COUNT_OF(set->files)] = {0};
  const char *paths[COUNT_OF(set->files)] = {0};
  bool done = folder_create(folder, error);
  for (int i = 0; done && set->files[i].name; i++) {
    paths[i] = arena_format(fetch->arena, "%s/%s", folder, set->files[i].name);
    if (is_in_place(&set->files[i], paths[i])) continue;
    done = access(folder, W_OK) == 0 ? fetch_file(fetch, set, &set->files[i], &files[i], error)
                                     : FAIL(error, "cannot write in %s: %m", folder);
  }
  Replacement saved[COUNT_OF(set->files)] = {0};
  for (int i = 0; done && paths[i]; i++) {
    if (!files[i].data) continue;
    done = replacement_begin(&saved[i], paths[i], error);
    if (done) fwrite(files[i].data, 1, files[i].size, saved[i].stream);
    done = done && replacement_flush(&saved[i], error) && keep_earlier(&saved[i], paths[i], error);
  }
  for (int i = 0; i < COUNT_OF(files); i++) {
    if (done && saved[i].stream) done = replacement_commit(&saved[i], error);
    replacement_abandon(&saved[i]);
    buffer_free(&files[i]);
  }
  if (!done) rmdir(folder); // only if it is empty
  return done;
}

static bool fetch_sets(FetchRequest *fetch, const char *parent, Error *error) {
  const char *mirror = fetch->mirror;
  if (!mirror) mirror = getenv("TFCC_MIRROR");
  for (int i = 0; i < fetch->sets.count; i++) {
    PublishedSet *set = &fetch->sets.items[i];
    if (mirror && *mirror) {
      set->sources[0] =
          arena_format(fetch->arena, ends_with(mirror, "/") ? "%s%s" : "%s/%s", mirror, set->name);
      set->sources[1] = NULL;
    }
    const char *folder = arena_format(fetch->arena, "%s/%s", parent, set->name);
    if ((fetch->checksums && !take_checksums(fetch, set, error)) ||
        !fetch_set(fetch, set, folder, error))
      return false;
    printf("%s, by %s, is in %s\n", set->name, set->credit, folder);
  }
  if (fetch->output) printf("Programs find it if TFCC_DATA lists %s\n", parent);
  return true;
}

Status command_fetch(Arena *arena, char *const *words, Error *error) {
  FetchRequest fetch = {.arena = arena};
  if (!read_words(words, &fetch, error)) return STATUS_USAGE;
  if (fetch.wants_help) return STATUS_DONE;
  AUTO_FREE char *usual = fetched_data_folder();
  const char *parent = fetch.output ? fetch.output : usual;
  bool done = (parent || FAIL(error, "HOME is not set" REMEDY "name a folder with -o")) &&
              download_prepare(error) &&
              open_on_demand((OnDemand){TFCC_CRYPTO_LIBRARY, .takes_any_release = true},
                             (const char *[]){"SHA256", NULL}, &crypto, error) &&
              fetch_sets(&fetch, parent, error);
  return done ? STATUS_DONE : STATUS_FAULT;
}
