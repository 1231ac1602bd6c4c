#include "runtime/formats/archive.h"
#include "runtime/formats/file.h"
#include "tests/runtime/formats/makers.h"

TestSuite(archive, IN_SANDBOX);

// "name=content name=content ", or the message of the first failure.
static const char *unpacked(const char *path) {
  Error error;
  HostBuffer file;
  Archive archive = {0};
  bool done = file_load(path, &file, &error) && archive_open(&archive, path, &file, &error);
  const char *text = "";
  for (int i = 0; done && i < archive.count; i++) {
    Content content;
    done = archive_read(&archive, &archive.members[i], &content, &error);
    if (!done) break;
    text = formatted("%s%s=%.*s ", text, archive.members[i].name, (int)content.bytes.size,
                     content.bytes.data);
    buffer_free(&content.owned);
  }
  archive_close(&archive);
  return done ? text : formatted("%s", error.message);
}

static const char *loaded(Bytes bytes) {
  save("f", bytes);
  Error error;
  HostBuffer file;
  if (!file_load("f", &file, &error)) return formatted("%s", error.message);
  const char *text = formatted("%.*s", (int)file.size, file.data);
  buffer_free(&file);
  return text;
}

Test(archive, gzip_in_several_members_and_padded) {
  Bytes two = joined(gzipped(BYTES("a first member, longer than the last; ")), gzipped(BYTES("b")));
  cr_assert_str_eq(loaded(joined(two, zero_bytes(100))), "a first member, longer than the last; b");
  cr_assert_str_eq(loaded(gzipped(BYTES(""))), "");
}

Test(archive, gzip_cut_short_or_changed) {
  Bytes whole = gzipped(BYTES("some text, some text, some more text"));
  for (size_t size = 3; size < whole.size; size++)
    assert_contains(loaded((Bytes){whole.data, size}), "f: the compressed data is truncated");
  ((unsigned char *)whole.data)[whole.size - 6] ^= 1;
  assert_contains(loaded(whole), "damaged");
}

Test(archive, zip_stored_and_deflated) {
  const ZipEntry entries[] = {{"b", BYTES("two")},
                              {"folder/", BYTES("")},
                              {"folder/a", gzipped(BYTES("one"))},
                              {"__MACOSX/._b", BYTES("twin")},
                              {0}};
  for (int deflated = 0; deflated < 2; deflated++) {
    save("f.zip", zip_file(entries, deflated));
    cr_assert_str_eq(unpacked("f.zip"), "b=two folder/a=one ");
  }
}

Test(archive, zip_cut_short_or_changed) {
  Bytes whole = zip_file((ZipEntry[]){{"a", BYTES("some text")}, {0}}, false);
  for (size_t size = 4; size < whole.size; size++) {
    write_bytes("f.zip", whole.data, size);
    assert_contains(unpacked("f.zip"), "f.zip is truncated");
  }
  *(char *)memmem(whole.data, whole.size, "text", 4) = 'n';
  save("f.zip", whole);
  assert_contains(unpacked("f.zip"), "f.zip:a is damaged: its checksum is wrong");
}

Test(archive, zip_that_claims_a_terabyte) {
  Bytes file = zip_file((ZipEntry[]){{"a", BYTES("text")}, {0}}, true);
  ((unsigned char *)file.data)[file.size - 22 - 16 + 5] = 1; // in the directory's zip64 size
  save("f.zip", file);
  assert_contains(unpacked("f.zip"), "f.zip:a: expands past the limit");
}

Test(archive, tar_in_each_of_its_forms) {
  const char *folder = formatted("%0120d", 7);
  write_text(formatted("%s/long", folder), "one");
  write_text("short", "two");
  const char *const forms[] = {"gnu", "pax", "ustar"};
  for (size_t i = 0; i < LENGTH(forms); i++) {
    must_run("tar --format=%s -czf f.tgz %s/long short", forms[i], folder);
    cr_assert_str_eq(unpacked("f.tgz"), formatted("%s/long=one short=two ", folder));
  }
}

Test(archive, tar_links_and_holes_are_not_passed_over) {
  must_run("echo one > a && ln a hard && ln -s a soft && truncate -s 1M holes && echo >> holes");
  const char *const members[] = {"a hard", "a soft", "--format=gnu -S holes",
                                 "--format=pax -S holes"};
  for (size_t i = 0; i < LENGTH(members); i++) {
    must_run("tar -cf f.tar %s", members[i]);
    assert_contains(unpacked("f.tar"), "is a link or a sparse file; unpack the archive");
  }
}

Test(archive, tar_cut_short_or_changed) {
  write_text("a", "one");
  write_text("b", "two");
  must_run("tar --format=ustar -cf whole.tar a b");
  Bytes whole = file_bytes("whole.tar");
  for (size_t size = 512; size < 2048; size += 257) {
    write_bytes("f.tar", whole.data, size);
    assert_contains(unpacked("f.tar"), "f.tar is truncated");
  }
  ((unsigned char *)whole.data)[1024] = 'c';
  save("f.tar", whole);
  assert_contains(unpacked("f.tar"), "f.tar is damaged at byte 1024");
}

Test(archive, a_replacement_is_whole_or_absent) {
  Error error;
  write_text("f", "old");
  Replacement file;
  cr_assert(replacement_begin(&file, "f", &error));
  fputs("new", file.stream);
  replacement_abandon(&file);
  cr_assert_str_eq(must_run("ls; cat f"), "f\nold");
  must_run("chmod 640 f && ln -s f link");
  cr_assert(file_replace("link", "new", 3, &error));
  cr_assert_str_eq(must_run("ls; stat -c %%a f; cat f"), "f\nlink\n640\nnew");
  cr_assert(!file_replace("missing/f", "new", 3, &error));
  assert_contains(error.message, "cannot write missing/f: No such file");
}
