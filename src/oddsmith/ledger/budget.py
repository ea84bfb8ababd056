"""The daily research budget. Reservations are database rows, so every process draws on one total."""

from datetime import date
from decimal import Decimal
from typing import Literal

import msgspec
from msgspec.structs import replace

from oddsmith.domain.forecasts import Payer
from oddsmith.domain.money import ZERO, total
from oddsmith.ledger.entries import Spent
from oddsmith.ledger.schema import reservations
from oddsmith.ledger.store import Ledger, Reading
from oddsmith.ledger.views import SPENDING


def committed(reading: Reading, day: date) -> Decimal:
    """Spent or reserved on a UTC day: the one total that the guard and every report use."""
    rows = reading.connection.execute(reservations.select().where(reservations.c.day == day.isoformat()))
    reserved = total(msgspec.json.decode(row.body, type=Spent).dollars for row in rows)
    return (reading.find(SPENDING, day.isoformat()) or ZERO) + reserved


def book_interrupted(ledger: Ledger) -> None:
    """Book what a killed process left reserved, in full: its calls may well have been billed."""
    _book_finished(ledger)
    with ledger.write() as writing:
        holder = reservations.c.holder
        left = reservations.delete().where(holder.not_in(ledger.database.alive(writing.connection)))
        for row in writing.connection.execute(left.returning(reservations.c.body)).all():
            writing.append(msgspec.json.decode(row.body, type=Spent))


def _book_finished(ledger: Ledger) -> None:
    """A call that ends while the database is away stays in line, since nobody else would book a living process's."""
    while finished := dict(ledger.unbooked):
        with ledger.write() as writing:
            for reservation, (reserved, spent) in finished.items():
                ours = (reservations.c.id == reservation) & (
                    reservations.c.body == msgspec.json.encode(reserved).decode()
                )
                if writing.connection.execute(reservations.delete().where(ours)).rowcount and spent.dollars:
                    writing.append(spent)
        for reservation in finished:
            ledger.unbooked.pop(reservation, None)


class DailyBudget:
    def __init__(self, ledger: Ledger, dollars: Decimal) -> None:
        self._ledger = ledger
        self._dollars = dollars
        self._open: dict[int, Spent] = {}

    def reserve(self, payer: Payer, dollars: Decimal) -> int | None:
        _book_finished(self._ledger)
        holder = self._ledger.database.enlist()
        with self._ledger.write() as writing:
            day = writing.now.date()
            if dollars and committed(writing, day) + dollars > self._dollars:
                return None
            spent = Spent(payer.version, "interrupted", dollars, day, payer.funds)
            row = {"day": day.isoformat(), "body": msgspec.json.encode(spent).decode(), "holder": holder}
            reservation: int = writing.connection.execute(
                reservations.insert().returning(reservations.c.id), row
            ).scalar_one()
        self._open[reservation] = spent
        return reservation

    def settle(self, reservation: int, dollars: Decimal, service: Literal["model", "search"]) -> None:
        reserved = self._open.pop(reservation)
        self._ledger.unbooked[reservation] = (reserved, replace(reserved, service=service, dollars=dollars))
        _book_finished(self._ledger)

    def left(self) -> Decimal:
        with self._ledger.read() as reading:
            return self._dollars - committed(reading, self._ledger.clock.now().date())

    def in_flight(self) -> bool:
        if self._open:
            return True
        with self._ledger.read() as reading:
            elsewhere = reservations.c.holder.in_(self._ledger.database.alive(reading.connection))
            return reading.connection.execute(reservations.select().where(elsewhere).limit(1)).first() is not None
