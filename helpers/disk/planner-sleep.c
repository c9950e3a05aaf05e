#include "planner-sleep.h"

#include "sleep-terms.h"

static int check_action(const Settings *settings, Key action, Error *error) {
    const Setting *setting = &settings->of[action];

    if (!setting->asked || !sleep_action_pauses(setting->text))
        return 0;
    if (settings->of[KEY_RESULTS].text)
        error_set(error, EINVAL, "a job with Exec= and Results= cannot pause; leave out one of the three");
    else if (sleep_action_drops_memory(setting->text))
        error_set(error, EINVAL, "the command of Exec= would be lost with the memory; write pause");
    else
        return 0;
    return settings_blame(settings, action, EINVAL, error);
}

int plan_check_sleep(const Settings *settings, Error *error) {
    if (!settings->of[KEY_EXEC].list)
        return 0;
    int r = check_action(settings, KEY_ON_IDLE, error);
    if (r < 0)
        return r;
    return check_action(settings, KEY_ON_TTL, error);
}
