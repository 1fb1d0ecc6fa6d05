"""What kind of object is this X-ray source?"""
