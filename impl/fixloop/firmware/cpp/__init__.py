"""Writes a design as C++ on ap_fixed."""
