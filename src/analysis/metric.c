#include "analysis/metric.h"

#include <stdlib.h>
#include <string.h>

static bool owns_text(const struct metric *metric)
{
    return metric->type == METRIC_TEXT || metric->type == METRIC_KEYWORD;
}

struct metric *metrics_add(metric_list *metrics, const char *name, enum metric_type type)
{
    struct metric *metric = ARRAY_PUSH(metrics);
    memset(metric, 0, sizeof *metric);
    metric->name = name;
    metric->type = type;
    return metric;
}

void metrics_add_number(metric_list *metrics, const char *name, enum metric_type type,
                        double number)
{
    metrics_add(metrics, name, type)->number = number;
}

void metrics_add_string(metric_list *metrics, const char *name, enum metric_type type,
                        const char *text)
{
    if (text && *text)
        metrics_add(metrics, name, type)->text = xstrdup(text);
}

void metrics_add_gpu(metric_list *metrics, const struct catalog *catalog, int gpu_id)
{
    const struct gpu *gpu = &catalog->gpus.items[gpu_id];
    metrics_add_integer(metrics, "gpu", gpu->ordinal);
    if (catalog->runs.count > 2) {
        metrics_add_text(metrics, "pci_address", gpu->facts.pci_address);
        metrics_add_text(metrics, "host", catalog->runs.items[gpu->run].host);
    }
}

void metrics_add_site(metric_list *metrics, const char *name, const struct site *site)
{
    if (site_has_location(site))
        metrics_add(metrics, name, METRIC_SITE)->call.site = *site;
}

char *site_format(const struct site *site)
{
    if (site->file)
        return xasprintf("%s:%d", site->file, site->line);
    return site->function ? xstrdup(site->function) : NULL;
}

struct call_reference call_reference_create(const struct catalog *catalog,
                                            const struct action *action)
{
    return (struct call_reference){action->api, action->kind, action->direction,
                                   catalog->sites.items[action->site]};
}

const struct metric *metrics_find(const metric_list *metrics, const char *name)
{
    ARRAY_FOREACH (metric, metrics)
        if (strcmp(metric->name, name) == 0)
            return metric;
    return NULL;
}

void metrics_append(metric_list *metrics, const metric_list *source)
{
    ARRAY_FOREACH (metric, source)
        if (owns_text(metric))
            metrics_add_string(metrics, metric->name, metric->type, metric->text);
        else
            *ARRAY_PUSH(metrics) = *metric;
}

void metrics_free(metric_list *metrics)
{
    ARRAY_FOREACH (metric, metrics)
        if (owns_text(metric))
            free(metric->text);
    free(metrics->items);
    *metrics = (metric_list){0};
}

metric_list *messages_add(message_list *messages, const char *id)
{
    struct message *message = ARRAY_PUSH(messages);
    *message = (struct message){.id = id};
    return &message->metrics;
}

void messages_free(message_list *messages)
{
    ARRAY_FOREACH (message, messages)
        metrics_free(&message->metrics);
    free(messages->items);
    *messages = (message_list){0};
}
