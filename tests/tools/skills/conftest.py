import pytest

from accounts.models import Level
from accounts.sharing import share
from tools.skills.actions import save_skill
from tools.skills.models import Skill


@pytest.fixture
def make_skill():
    def make(owner, name="Qualify", shared=True, **fields):
        text = {"description": "How to judge a prospect", "instructions": "Ask for the budget."}
        skill = Skill(organization=owner.organization, owner=owner, name=name, **text | fields)
        save_skill(owner, skill)
        if shared:
            share(owner, skill, owner.organization, Level.RUN)
        return skill

    return make
