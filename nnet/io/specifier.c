#include "io/specifier.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool apply_modifier(herd_specifier *s, const char *word, size_t length) {
    bool unused; /* Reading once and reading ahead change no result. */
    const struct {
        const char *on, *off;
        bool *flag;
    } modifiers[] = {
        {"ark", "ark", &s->ark}, {"scp", "scp", &s->scp},          {"t", "b", &s->text},
        {"f", "nf", &s->flush},  {"s", "ns", &s->sorted},          {"p", "np", &s->permissive},
        {"o", "no", &unused},    {"cs", "ncs", &s->called_sorted}, {"bg", "bg", &unused},
    };
    for (int i = 0; i < HERD_LEN(modifiers); i++) {
        const char *on = modifiers[i].on, *off = modifiers[i].off;
        bool is_on = strlen(on) == length && !strncmp(on, word, length);
        if (is_on || (strlen(off) == length && !strncmp(off, word, length))) {
            *modifiers[i].flag = is_on;
            return true;
        }
    }
    return false;
}

bool herd_parse_specifier(const char *text, herd_specifier *specifier) {
    *specifier = (herd_specifier){.target = ""};
    do {
        size_t length = strcspn(text, ", :");
        if (!text[length] || !apply_modifier(specifier, text, length))
            return false;
        if (specifier->scp && !specifier->ark && strstr(text, "ark") == text + length + 1)
            return false; /* The order of the two names would be in doubt. */
        text += length + 1;
    } while (text[-1] != ':');
    specifier->target = text;
    return specifier->ark || specifier->scp;
}

static herd_name invalid(const char *why) {
    return (herd_name){.kind = HERD_NAME_INVALID, .text = why, .offset = -1};
}

static herd_name trimmed_command(const char *text, int length) {
    for (; length && isspace((unsigned char)*text); length--)
        text++;
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    return length ? (herd_name){.kind = HERD_NAME_COMMAND,
                                .text = text,
                                .length = length,
                                .offset = -1}
                  : invalid("the command is empty");
}

herd_name herd_parse_name(const char *name, bool writing) {
    int length = (int)strlen(name), last = length - 1;
    if (!length || !strcmp(name, "-"))
        return (herd_name){
            .kind = HERD_NAME_STANDARD, .text = name, .length = length, .offset = -1};
    herd_specifier specifier;
    if (herd_parse_specifier(name, &specifier))
        return invalid("this names a table, where one file is expected");
    while (last > 0 && isspace((unsigned char)name[last]))
        last--;
    if (writing ? *name == '|' : name[last] == '|' && *name != '|')
        return writing ? trimmed_command(name + 1, last) : trimmed_command(name, last);
    if (strchr(name, '|'))
        return invalid(writing ? "a command to write to must start with |"
                               : "a command to read from must end with |");
    if (isspace((unsigned char)*name) || last < length - 1)
        return invalid("a file name cannot start or end with white space");
    const char *colon = strrchr(name, ':');
    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
        return (herd_name){.kind = HERD_NAME_FILE, .text = name, .length = length, .offset = -1};
    if (writing)
        return invalid("an offset cannot be written to");
    return (herd_name){.kind = HERD_NAME_FILE,
                       .text = name,
                       .length = (int)(colon - name),
                       .offset = strtoll(colon + 1, NULL, 10)};
}
