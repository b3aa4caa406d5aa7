"""The ``check`` command."""

from monitor._cli.options import ConfigPath
from monitor._logs import printable


def check(config: ConfigPath) -> None:
    """Check a config and its models, and say what each stream will do."""
    from monitor._plan import load_plans

    _, plans = load_plans(config)
    for name, plan in plans.items():
        print(f"Stream {name}")
        print(printable(f"  classes: {', '.join(plan.model.classes)}"))
        print(f"  methods: {', '.join(plan.methods)}")
        print(f"  source:  {plan.config.source.type}")
        print(f"  window:  {plan.config.window}")
    print(f"{config} is valid")
