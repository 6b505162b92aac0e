import json
import logging

from prometheus_client.parser import text_string_to_metric_families

from core.logs import JsonFormatter
from tests.support import make
from tests.support.model_server import call, say


def test_healthz_answers_a_probe_that_comes_by_any_name(client, db):
    assert client.get("/healthz", headers={"Host": "pod-7"}).status_code == 200


def test_metrics_need_their_token_and_count_runs_calls_and_pauses(
    client, builder, crm, model, settings
):
    make.connection(builder, crm)
    model.script(call("crm_whoami", {}), call("crm_delete_contact", {"id": "1"}))
    make.chat(builder, make.agent(builder, crm))
    assert client.get("/metrics", headers={"Authorization": "Bearer "}).status_code == 404
    settings.PINKFISH_METRICS_TOKEN = "scraper"
    assert client.get("/metrics", headers={"Authorization": "Bearer other"}).status_code == 404

    text = client.get("/metrics", headers={"Authorization": "Bearer scraper"}).text
    figures = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert figures["pinkfish_runs", "waiting"] == figures["pinkfish_pauses", "approval"] == 1
    assert figures["pinkfish_tool_calls_5m", "succeeded"] == 1
    assert figures["pinkfish_runs", "queued"] == 0


def test_a_runs_log_lines_are_json_with_its_id_and_none_of_its_content(builder, model, caplog):
    caplog.set_level(logging.INFO, "runs")
    caplog.handler.setFormatter(JsonFormatter())
    model.script(say("A private reply."))
    run = make.chat(builder, make.agent(builder), "A private message")
    [line] = [json.loads(each) for each in caplog.text.splitlines()]
    assert (line["run_id"], line["message"]) == (str(run.pk), "Run succeeded")
