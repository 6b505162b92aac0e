from tests.support import make
from tests.support.chat_apps import work
from tests.support.model_server import call, say
from tests.support.workflows import each, let_pass, workflow


def test_a_thread_is_told_once_that_its_workflow_waits(builder, slack, model):
    made = workflow(builder, {"id": "pause", "wait": "2d", **each(1, 2)})
    slack.install_dedicated(builder, make.agent(builder, made))
    model.script(call("workflow_new-lead"), say("Done."))
    slack.say("visitor", "Go")
    for _ in range(2):
        work()
        [notice] = slack.texts()
        assert "A workflow waits until" in notice
        let_pass(builder.runs.get(), days=2)
    work()
    assert slack.texts()[1:] == ["Done."]
