"""Regression testing: what fails now that passed before?"""
