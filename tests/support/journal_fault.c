/* Preloaded into kflow to make one write to its journal go wrong, so that the product needs no test hook.
 *
 * JOURNAL_FAULT is "KIND N". At the Nth write, counted from 1:
 *   before  the process is killed first
 *   after   the process is killed once the record is written
 *   torn    the process is killed halfway through the record
 *   full    half of the record is written, and from then on the disk is full
 * With JOURNAL_FAULT_ON, only the records that hold that text are counted. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_journal(int fd) {
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/journal.jsonl");
}

ssize_t write(int fd, const void *data, size_t size) {
    static int writes, full;
    const char *fault = getenv("JOURNAL_FAULT"), *text = getenv("JOURNAL_FAULT_ON");
    char kind[16];
    int at;
    if (!fault || sscanf(fault, "%15s %d", kind, &at) != 2 || !is_journal(fd)) return syscall(SYS_write, fd, data, size);
    if (full) return errno = ENOSPC, -1;
    if ((text && !memmem(data, size, text, strlen(text))) || ++writes != at) return syscall(SYS_write, fd, data, size);

    size_t part = !strcmp(kind, "before") ? 0 : !strcmp(kind, "after") ? size : size / 2;
    ssize_t written = syscall(SYS_write, fd, data, part);
    full = !strcmp(kind, "full");
    if (!full) kill(getpid(), SIGKILL);
    return written;
}
