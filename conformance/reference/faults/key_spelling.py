"""Faults in which idempotency keys are accepted, and which are told apart."""

from dataclasses import replace

from conformance.reference.core.keys import Attempt, Keys, Work
from conformance.reference.core.messages import Refusal, Reply
from conformance.reference.faults.registry import fault
from conformance.reference.faults.tools import (
    RekeyedBy,
)


@fault("key_case_folded", "idempotency.key_case")
class KeyCaseFolded(RekeyedBy):
    """Keys that differ only in case are one key."""

    def respell(self, key: str) -> str:
        return key.lower()


@fault("key_last_character_ignored", "idempotency.key_length")
class KeyLastCharacterIgnored(RekeyedBy):
    """The last allowed character of a key is cut off."""

    def respell(self, key: str) -> str:
        return key[: self.max_length - 1]


@fault("key_limit_off_by_one", "idempotency.key_length")
class KeyLimitOffByOne(Keys):
    """A key of the greatest allowed length is refused."""

    max_length = 63


@fault("key_rejects_punctuation", "idempotency.key_alphabet")
class KeyRejectsPunctuation(Keys):
    """A key with a percent sign or a backslash is refused."""

    def validate(self, key: str) -> None:
        if "%" in key or "\\" in key:
            raise Refusal("key_invalid")
        super().validate(key)


@fault("key_with_quote_not_stored", "idempotency.key_alphabet")
class KeyWithQuoteNotStored(Keys):
    """A key with an apostrophe is accepted and never recorded."""

    def remember(self, attempt: Attempt, reply: Reply) -> None:
        if "'" not in attempt.key:
            super().remember(attempt, reply)


@fault("long_key_truncated", "idempotency.long_key")
class LongKeyTruncated(Keys):
    """An over-long key is cut to length instead of refused."""

    async def once(self, attempt: Attempt, work: Work) -> Reply:
        return await super().once(replace(attempt, key=attempt.key[: self.max_length]), work)
