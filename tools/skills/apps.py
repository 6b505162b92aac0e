from django.apps import AppConfig


class SkillsConfig(AppConfig):
    name = "tools.skills"

    def ready(self) -> None:
        from tools.discovery import sources
        from tools.skills.matching import skill_entries

        sources.register("agentSkill", skill_entries)
