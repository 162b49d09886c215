from .dataset.assembly import Dataset as Dataset
from .dataset.assembly import read_views as read_views
from .formats.annotated import as_views as as_views
from .recipe import read_recipe as read_recipe
