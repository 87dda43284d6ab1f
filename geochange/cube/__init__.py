"""Scenes on one grid. Any window reads as (time, band, y, x), with validity for each time."""
