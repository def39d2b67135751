/* A count of the work that this process has done, by which a watcher can tell slow from stuck. */
#ifndef HERD_OS_PROGRESS_COUNTER_H
#define HERD_OS_PROGRESS_COUNTER_H

/* Any thread calls this after a unit of work, such as a minibatch or a block of a file. */
void herd_count_progress(void);
unsigned long herd_progress_counted(void);

#endif
