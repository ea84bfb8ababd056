"""Field types that refuse NaN, infinities and times without a zone while they decode."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

Price = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=1e15)]
Size = Annotated[float, Meta(ge=-1e15, le=1e15)]  # Kalshi lists negative ones on markets that have closed
Moment = Annotated[datetime, Meta(tz=True)]
