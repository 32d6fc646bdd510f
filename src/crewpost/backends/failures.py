"""The failures that every provider has, each with its remedy."""

from crewpost.backends.base import LoginMissing, NoCredit, Outage, RateLimited, UnknownModel


def no_credit(said: str) -> NoCredit:
    return NoCredit(
        "The account has no credit. Add credit or raise the spending limit with the model's "
        f"provider. It said: {said}"
    )


def unknown_model(said: str) -> UnknownModel:
    return UnknownModel(
        "The provider does not offer this model to the account. Correct `model` in the team file "
        f"or in the agent's settings. It said: {said}"
    )


def of_status(status: object, said: str, login_advice: str) -> Exception | None:
    """What the provider's HTTP status means. None if the request itself may be at fault."""
    match status:
        case 401 | 403:
            return LoginMissing(f"{login_advice} It said: {said}")
        case 402:
            return no_credit(said)
        case 429:
            return RateLimited(said)
        case int() if status == 408 or 500 <= status < 600:
            return Outage(said)
    return None
