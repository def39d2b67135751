/* The one main: picks a program by name, prints its failure and sets the exit status. */
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "os/file.h"
#include "tools/programs.h"

typedef struct {
    const char *name;
    void (*run)(herd_ctx *cx, char **argv);
    const char *summary;
    bool linked;
} program;

static const program programs[] = {
#define PROGRAM(name, function, summary) {name, function, summary, true},
#define COMMAND(name, function, summary) {name, function, summary, false},
#include "tools/programs.def"
    {0},
};

static const program *find(const char *name) {
    for (const program *p = programs; p->name; p++)
        if (!strcmp(p->name, name))
            return p;
    return NULL;
}

static void list(FILE *out, const char *heading, bool linked) {
    fprintf(out, "\n%s\n", heading);
    for (const program *p = programs; p->name; p++)
        if (p->linked == linked)
            fprintf(out, "  %-30s %s\n", p->name, p->summary);
}

static void usage(FILE *out) {
    fputs("Herd trains Kaldi's nnet3 models.\n\nUsage: herd NAME [options] [arguments]\n"
          "       herd NAME --help\n\n"
          "In a Kaldi recipe's folder, set it up and then run it as before:\n"
          "  herd init [PC...] [SCRIPT...]\n"
          "Without a recipe:\n"
          "  herd train --config FILE --egs.dir EGS --dir DIR\n",
          out);
    list(out, "Commands:", false);
    list(out, "Kaldi's programs, also linked under these names beside herd:", true);
}

static int without_program(const char *word) {
    if (word && !strcmp(word, "--version")) {
        puts("herd " HERD_VERSION);
        return 0;
    }
    if (word && (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help"))) {
        usage(stdout);
        return 0;
    }
    if (word)
        fprintf(stderr, "herd: no command named '%s'; herd --help lists them\n", word);
    else
        usage(stderr);
    return 1;
}

int main(int argc, char **argv) {
    if (argc < 1)
        return 1;
    const char *slash = strrchr(argv[0], '/');
    const program *chosen = find(slash ? slash + 1 : argv[0]);
    if (!chosen && *++argv)
        chosen = find(*argv);
    if (!chosen)
        return without_program(*argv);

    herd_logging.program = chosen->name;
    herd_handle_fatal_signals();
    herd_ctx *cx = herd_ctx_new(NULL);
    chosen->run(cx, argv);
    if (fflush(stdout) != 0)
        herd_fail(cx, "standard output: %m");
    if (herd_error(cx))
        HERD_VLOG(HERD_LEVEL_ERROR, "%s", herd_error(cx));
    int status = herd_status(cx);
    herd_ctx_free(cx);
    return status;
}
