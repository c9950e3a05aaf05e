/* What an agent can do beyond the first version of the link.
 *
 * A snapshot contains the agent that it was saved with, so a supervisor must work with agents of every
 * earlier release. The agent of release 0.1.0 exits on a frame type that it does not know, and an agent sends
 * HELLO only at boot. So an agent lists its features in its DONE answer to IDENTIFY, which every start of a
 * guest goes through, as a repeated field feature=NAME. The agent of release 0.1.0 lists none.
 *
 * To add a feature, add it to LinkFeature and give it a name in link-features.c. A name never changes. */
#pragma once

#include "link.h"

typedef enum LinkFeature {
    /* A DONE or EXIT frame that has the field error= also has errno=. */
    LINK_FEATURE_ERRNO,
    /* CLAIM takes early=, which also warms up the way of a command, and after that undo= and new_owner=. */
    LINK_FEATURE_EARLY_CLAIM,
    /* START takes report_pid= and wait_for_output=, KILL takes signal=, and EXIT has the process's usage. */
    LINK_FEATURE_PROCESS,
    /* START and KILL take shell=, the name of a kept shell. */
    LINK_FEATURE_SHELL,
    /* A call to the interpreter has a context and a language, KILL takes context=, and a report has outputs.
     */
    LINK_FEATURE_CONTEXTS,
    /* The agent takes an extended tree stream (tree-format.h), and sends one if START has extended=1. */
    LINK_FEATURE_EXTENDED_TREE,
    /* START can ask for the results of another folder, and for a deletion list (deletion-list.h) before them.
     */
    LINK_FEATURE_RESULTS_CHOICE,
    /* A query may ask the question "baseline", after which results are what has changed since. */
    LINK_FEATURE_BASELINE,
    /* START may have query=, which puts a question to a child of the agent. */
    LINK_FEATURE_QUERY,
    /* The agent takes OPEN, and connects to a port on the guest's loopback (port-stream.h). */
    LINK_FEATURE_PORTS,
    /* A query may ask the question "usage". */
    LINK_FEATURE_USAGE,
    /* The agent takes TRIM, and lists the free blocks of a disk (free-blocks.h). */
    LINK_FEATURE_TRIM,
    /* The agent answers the questions about files (file-questions.h). */
    LINK_FEATURE_FILES,
    /* START takes wide_window=, which gives the channel's output LINK_WIDE_WINDOW. */
    LINK_FEATURE_WIDE_WINDOW,
    /* START takes from_home=, KILL with a signal takes ends_wait=, and a link's entry has target_path=. */
    LINK_FEATURE_HOME,
    /* CLAIM takes volume=, and FREEZE takes last=. */
    LINK_FEATURE_VOLUMES,
    LINK_FEATURE_COUNT,
} LinkFeature;

/* A set of features. All zeroes is the empty set. */
typedef struct LinkFeatures {
    bool has[LINK_FEATURE_COUNT];
} LinkFeatures;

const char *link_feature_name(LinkFeature feature);
/* Returns false for a name that this version does not know. */
bool link_feature_from_name(const char *name, LinkFeature *ret);

/* The features of the agent that is built from this source. */
LinkFeatures link_features_all(void);
/* Returns false for a name that this version does not know. */
bool link_features_has_name(const LinkFeatures *features, const char *name);

void fields_add_features(Fields *fields, const LinkFeatures *features);
/* Unknown names are ignored, because a snapshot may come from a host with a later release. */
LinkFeatures frame_features(const Frame *frame);

/* Linux keeps every errno at or below this number. */
#define LINK_ERRNO_MAX 4095

/* Returns the positive errno in a DONE or EXIT frame, or 0 if it has none or the number is out of range. The
 * guest chooses the number, so report it as data and never return it as a function's own result. */
int frame_errno(const Frame *frame);
