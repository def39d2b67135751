#include "steps/train/state.h"

#include <stdio.h>
#include <unistd.h>

#include "os/file.h"
#include "steps/train/owner.h"

static herd_strings settings_of(herd_ctx *cx, const herd_train_options *opt) {
    herd_strings settings = {0};
    *HERD_PUSH(cx, settings) = herd_format(cx, "driver=%d", opt->driver);
    HERD_EACH (setting, opt->fixed) {
        char *line = herd_strdup(cx, *setting);
        for (char *end; (end = strpbrk(line, "\r\n"));)
            *end = ' ';
        *HERD_PUSH(cx, settings) = line;
    }
    return settings;
}

/* The first setting that differs, in words, or NULL. A setting that the file lacks is one that a
 * later version of Herd has added. */
static const char *changed_setting(const herd_state *s, const herd_state_file *earlier) {
    HERD_EACH (setting, s->settings) {
        int length = (int)strcspn(*setting, "=");
        const char *old = herd_state_file_setting(earlier, *setting);
        if (old && strcmp(old, *setting + length + 1) != 0)
            return herd_format(s->cx, "%s holds a run with %.*s=%s, and this one has %s",
                               s->options->dir, length, *setting, old, *setting);
    }
    return NULL;
}

static bool folder_exists(herd_ctx *cx, const char *path) {
    const char *slash = strrchr(path, '/');
    return !slash || herd_exists(herd_strndup(cx, path, slash - path + 1));
}

/* Gives the input its fingerprint, and says whether that differs from the earlier one. An input
 * that is gone has not changed: a stage that still needs it will say that it is missing. */
static bool identify(const herd_state *s, herd_input *input, const herd_fingerprint *earlier) {
    input->print =
        herd_identify_input(s->cx, s->options, input, earlier ? *earlier : HERD_NO_FILES);
    if (!earlier)
        return false;
    if (input->print.size < 0 && !(input->optional && folder_exists(s->cx, input->path)))
        input->print = *earlier;
    return !herd_same_fingerprint(input->print, *earlier);
}

static const char *change_in(const herd_state *s, const herd_input *input) {
    bool unread = input->print.size > 0 && !input->print.content;
    return herd_format(s->cx, "%s%s", herd_describe_input(s->cx, input),
                       unread ? ", going by sizes and times" : "");
}

/* Identifies all inputs. Of those that changed, returns the one that is read first, or NULL. */
static const herd_input *changed_input(herd_state *s, const herd_state_file *earlier) {
    const herd_input *first = NULL;
    HERD_EACH (input, s->inputs)
        if (identify(s, input, herd_state_file_input(earlier, input->key)) &&
            (!first || input->read_in < first->read_in))
            first = input;
    return first;
}

static herd_input final_model(const herd_state *s) {
    return (herd_input){.key = "final-model", .path = herd_model_named(s->cx, s->options, "final")};
}

/* Why the final model of a finished run cannot stand, or NULL. */
static const char *fault_of_final_model(herd_state *s, const herd_state_file *earlier) {
    herd_input model = final_model(s);
    if (!herd_exists(model.path))
        return herd_format(s->cx, "%s is gone", model.path);
    if (identify(s, &model, herd_state_file_input(earlier, model.key)))
        return herd_format(s->cx, "%s is not the model that this run wrote", model.path);
    *HERD_PUSH(s->cx, s->inputs) = model;
    return NULL;
}

static void refuse_in_mid_training(const herd_state *s, const herd_input *input, int next) {
    herd_fail(s->cx,
              "%s is in mid-training, and there is a change in %s. To train afresh, use another "
              "--dir, or remove %s%s. To go on in spite of the change, %sgive --stage=%d",
              s->options->dir, change_in(s, input), s->path,
              s->options->stage > HERD_STAGE_PHONE_LM && s->options->stage > input->read_in
                  ? " and give --stage=-10"
                  : "",
              input->read_in == HERD_FINISHED ? "" : "remove that file and ", next);
}

/* Refuses a --stage that would pass off what was made from other inputs as this run's. */
static void check_stage(const herd_state *s, const herd_state_file *earlier,
                        const herd_input *changed) {
    const herd_train_options *opt = s->options;
    if (changed && changed->read_in < opt->stage)
        herd_fail(s->cx,
                  "there is a change in %s, which --stage=%d would not read. To train afresh, give "
                  "--stage=-10. To go on in spite of the change, remove %s",
                  change_in(s, changed), opt->stage, s->path);
    if (earlier->superseded && opt->stage > earlier->next)
        herd_fail(s->cx,
                  "the present inputs have only been trained up to stage %d in %s, and what lies "
                  "beyond is from earlier ones. Give --stage=%d or less",
                  earlier->next, opt->dir, earlier->next);
}

/* Whether the earlier run goes on. If not, and there is no refusal, --stage says where to start. */
static bool resumes(herd_state *s, const herd_state_file *earlier) {
    const herd_train_options *opt = s->options;
    const herd_input *input = changed_input(s, earlier);
    if (!earlier->format)
        return false;
    bool same_stage = earlier->stage == opt->stage, finished = earlier->next == HERD_FINISHED;
    bool training = same_stage && !finished && earlier->next > HERD_MAX(opt->stage, 0);
    const char *reason = same_stage ? changed_setting(s, earlier) : NULL;
    if (training && reason && opt->stage < 0)
        herd_fail(s->cx,
                  "%s. To start afresh, use another --dir or remove %s; to go on with new "
                  "settings, give --stage=%d",
                  reason, s->path, earlier->next);
    if (training && input)
        refuse_in_mid_training(s, input, earlier->next);
    check_stage(s, earlier, input);
    s->superseded = earlier->superseded || input;
    if (input)
        reason = herd_format(s->cx, "There is a change in %s", change_in(s, input));
    else if (same_stage && finished && !reason)
        reason = fault_of_final_model(s, earlier);
    if (reason && !herd_error(s->cx))
        printf("%s, so this run starts %s\n", reason,
               opt->stage < 0 ? "afresh" : herd_format(s->cx, "from stage %d", opt->stage));
    return same_stage && !reason;
}

herd_state herd_state_open(herd_ctx *cx, const herd_train_options *opt) {
    herd_own_folder(cx, opt->dir);
    herd_state s = {.cx = cx,
                    .options = opt,
                    .path = herd_format(cx, "%s/herd.run", opt->dir),
                    .next = opt->stage,
                    .settings = settings_of(cx, opt),
                    .inputs = herd_list_inputs(cx, opt)};
    const herd_state_file earlier = herd_state_file_read(cx, s.path);
    if (opt->stage > 0) /* The stage is a number in the earlier schedule. */
        s.fit = earlier.fit;
    if (resumes(&s, &earlier) && !herd_error(cx)) {
        s.next = earlier.next;
        s.fit = earlier.fit;
        if (earlier.format == 1) {
            printf("An earlier Herd began this run without identifying its inputs, so they are "
                   "taken to be unchanged\n");
            herd_state_advance(&s, s.next);
        }
    }
    HERD_EACH (input, s.inputs)
        if (input->made_in && s.next <= input->made_in)
            input->print = HERD_NO_FILES;
    return s;
}

void herd_state_advance(herd_state *s, int next) {
    const herd_state_file file = {.stage = s->options->stage,
                                  .next = next,
                                  .fit = s->fit,
                                  .superseded = s->superseded,
                                  .settings = s->settings,
                                  .inputs = s->inputs};
    herd_state_file_write(s->cx, s->path, &file);
    if (!herd_error(s->cx))
        s->next = next;
}

void herd_state_identify_products(herd_state *s) {
    HERD_EACH (input, s->inputs)
        if (input->made_in && input->print.size < 0)
            identify(s, input, NULL);
}

void herd_state_finish(herd_state *s, bool removing_egs) {
    HERD_EACH (input, s->inputs) {
        herd_input now = *input;
        if (input->read_in == HERD_FINISHED && input->print.size >= 0 &&
            identify(s, &now, &input->print)) {
            s->superseded = true;
            herd_state_advance(s, s->options->stage);
            herd_fail(s->cx,
                      "there was a change in %s during training. Run the same command again to "
                      "train on what is there now",
                      change_in(s, &now));
        }
        if (removing_egs && input->type == HERD_INPUT_EGS)
            input->print = HERD_NO_FILES;
    }
    herd_input model = final_model(s);
    identify(s, &model, NULL);
    *HERD_PUSH(s->cx, s->inputs) = model;
    s->superseded = false;
    herd_state_advance(s, HERD_FINISHED);
}
