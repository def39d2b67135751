/* Timing a recipe's job on one worker, at several sizes of minibatch. */
#ifndef HERD_STEPS_DOCTOR_TRIAL_H
#define HERD_STEPS_DOCTOR_TRIAL_H

#include "os/message.h"
#include "steps/config/schedule.h"

/* Reads the words that `herd train` would be given, and looks at the examples. --dir may be left
 * out. */
bool herd_trial_options(herd_ctx *cx, herd_strings words, herd_train_options *options);

/* Times a job of that run, and adds these fields to `result`:
 *
 * | Field          | Meaning                                                  |
 * |----------------|----------------------------------------------------------|
 * | device         | The name of the GPU or CPU                               |
 * | startup        | Seconds until a new worker trains at full speed          |
 * | input, compute | Seconds to read one job's examples, and to train on them |
 * | frames         | The frames of one job                                    |
 * | model          | The bytes of the parameters                              |
 * | largest        | The size of the largest minibatch that would fit         |
 * | row            | A line of text for each size that was timed              |
 */
void herd_run_trial(herd_ctx *cx, herd_strings words, herd_msg *result);

#endif
