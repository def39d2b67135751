#include "steps/init/init.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/machines.h"
#include "os/file.h"
#include "steps/config/runners.h"
#include "steps/init/changes.h"
#include "steps/init/edits.h"

typedef struct {
    const char *path;
    const char *source; /* The script that this file is a copy of, or NULL. */
    herd_strings old, lines;
} planned_file;

typedef HERD_LIST(planned_file) plan;

static bool has_sh_suffix(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && !strcmp(dot, ".sh");
}

/* A PC's settings may have a slash, as in `pc2 herd=/opt/herd`, but its name has none. */
static bool is_script(const char *argument) {
    return has_sh_suffix(argument) || argument[strcspn(argument, "/ \t")] == '/';
}

/* The program is FOLDER/bin/herd, both where it is built and where it is installed. */
static const char *herd_sh_beside(herd_ctx *cx, const char *herd) {
    char *folder = herd_strdup(cx, herd);
    for (int up = 0; up < 2 && strchr(folder, '/'); up++)
        *strrchr(folder, '/') = '\0';
    const char *path = herd_format(cx, "%s/herd.sh", folder);
    if (!herd_exists(path))
        herd_fail(cx, "there is no %s; run the herd that make built or installed, and not a copy",
                  path);
    return path;
}

static planned_file *add_file(herd_ctx *cx, plan *files, const char *path) {
    planned_file *file = HERD_PUSH(cx, *files);
    *file = (planned_file){.path = path, .old = herd_init_read(cx, path)};
    return file;
}

static void plan_copy(herd_ctx *cx, plan *files, const char *script) {
    if (herd_error(cx))
        return;
    if (!herd_exists(script)) {
        herd_fail(cx, "there is no script %s", script);
        return;
    }
    planned_file *file = add_file(cx, files, script);
    if (herd_error(cx))
        return;
    int stem = (int)(strlen(script) - (has_sh_suffix(script) ? strlen(".sh") : 0));
    file->source = script;
    file->path = herd_format(cx, "%.*s_herd%s", stem, script, script + stem);
    file->lines = herd_edit_recipe_script(cx, file->old);
    herd_blame(cx, "%s", script);
}

static plan make_plan(herd_ctx *cx, const char *herd, herd_strings arguments) {
    plan files = {0};
    herd_strings pcs = {0};
    if (!herd_exists("path.sh"))
        herd_fail(cx, "there is no path.sh here; run herd init in a recipe's folder, such as "
                      "egs/tedlium/s5_r2");
    planned_file *file = add_file(cx, &files, "path.sh");
    file->lines = herd_edit_path_sh(cx, file->old, herd_sh_beside(cx, herd));
    file = add_file(cx, &files, "cmd.sh");
    file->lines = herd_edit_cmd_sh(cx, file->old);
    HERD_EACH (argument, arguments)
        if (is_script(*argument))
            plan_copy(cx, &files, *argument);
        else
            *HERD_PUSH(cx, pcs) = *argument;
    if (pcs.n) {
        file = add_file(cx, &files, HERD_MACHINES_FILE);
        file->lines = herd_edit_machines(cx, file->old, pcs);
    }
    return files;
}

/* The edits change lines in place and add lines at the end, so the lines pair up by number. */
static void print_changed_lines(const planned_file *file) {
    for (int i = 0; i < file->lines.n; i++) {
        if (i < file->old.n && !strcmp(file->old.v[i], file->lines.v[i]))
            continue;
        if (i < file->old.n)
            printf("  - %s\n", file->old.v[i]);
        printf("  + %s\n", file->lines.v[i]);
    }
}

static void write_file(herd_ctx *cx, planned_file *file) {
    if (file->source && herd_init_is_users(cx, file->path)) {
        printf("%s: left alone, since it is not as herd init wrote it\n", file->path);
        return;
    }
    bool existed = herd_exists(file->path), changed = herd_init_write(cx, file->path, file->lines);
    if (!strcmp(file->path, "cmd.sh")) {
        file->lines = herd_complete_cmd_sh(cx, file->lines);
        changed |= herd_init_write(cx, file->path, file->lines);
    }
    struct stat source;
    if (changed && file->source && stat(file->source, &source) == 0)
        chmod(file->path, (source.st_mode & 0777) | S_IRWXU);
    if (!changed) {
        if (!herd_error(cx))
            printf("%s: nothing to change\n", file->path);
        return;
    }
    if (file->source)
        printf("%s: a copy of %s\n", file->path, file->source);
    else
        printf("%s: %s\n", file->path, existed ? "changed" : "created");
    print_changed_lines(file);
}

void herd_init_recipe(herd_ctx *cx, const char *herd, herd_strings arguments) {
    plan files = make_plan(cx, herd, arguments);
    HERD_EACH (file, files)
        if (!herd_error(cx))
            write_file(cx, file);
    if (herd_error(cx))
        return;
    const char *machines = herd_machines_path(NULL);
    if (!machines)
        puts("No PCs are listed, so jobs run on this one; `herd init PC...` lists them.");
    else if (strcmp(machines, HERD_MACHINES_FILE))
        printf("HERD_MACHINES is set, so jobs use %s and not " HERD_MACHINES_FILE ".\n", machines);
    if (herd_exists(HERD_INIT_RECORD))
        puts("The originals are NAME.before-herd, and `herd init --undo` puts them back.");
}
